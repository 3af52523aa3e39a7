//! End-to-end tests: the real `coop`, with real Postgres and real Slurm.

mod cli;
mod conformance;
mod harness;
mod lifecycle;
mod queues;
mod services;
mod slurm;
