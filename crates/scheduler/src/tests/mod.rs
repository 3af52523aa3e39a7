//! Behaviour, tested through the crate's public functions.

mod backfill;
mod capacity;
mod deadlines;
mod explanations;
mod matching;
mod policies;
mod properties;
mod queues;
mod reference;
pub(crate) mod world;
