//! One quality of service: its jobs and their placement.
