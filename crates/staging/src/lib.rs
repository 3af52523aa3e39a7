//! Moves a job's files in and out of its folder.
