//! The adapter around one partition of a batch system.
