//! End-to-end tests: the real `coop`, with real Postgres and real Slurm.

mod harness;
