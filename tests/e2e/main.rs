//! End-to-end tests: the real `coop`, with real Postgres and real Slurm.

mod cli;
mod conformance;
mod harness;
mod isolation;
mod joining;
mod lifecycle;
mod pbs;
mod queues;
mod services;
mod sge;
mod site;
mod slurm;
