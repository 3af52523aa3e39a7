//! Behaviour, tested through the crate's public functions.

mod capacity;
mod explanations;
mod matching;
mod policies;
mod properties;
mod queues;
mod reference;
pub(crate) mod world;
