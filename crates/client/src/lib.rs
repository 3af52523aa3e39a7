//! The Rust client of a co-operative.
