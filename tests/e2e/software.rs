//! What a job finds where it runs: software, images, its own batch system's ways, and its owner's folder.

mod attempt;
mod dialects;
mod images;
mod sites;
mod steps;
