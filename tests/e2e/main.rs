//! End-to-end tests: the real `coop`, with real Postgres and real Slurm.

mod cli;
mod harness;
mod lifecycle;
mod services;
