//! The Rust client of a co-operative: a session, calls that ride out restarts, and files to and from the store.
//!
//! It prints nothing and reads no job files. It knows the services only by their contracts.

mod administration;
mod error;
mod home;
mod pages;
mod patience;
mod services;
mod session;

pub use error::Error;
pub use home::Home;
pub use pages::Items;
pub use session::Client;
