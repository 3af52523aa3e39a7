//! One trait over the batch systems.
