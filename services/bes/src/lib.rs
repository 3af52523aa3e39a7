//! The adapter around one partition of a batch system: its capacity, its attempts and its signed usage records.
#![allow(dead_code)]

mod config;
mod membership;

pub use config::{Backend, BesConfig, Isolation, QueueConfig, SiteFile};
pub use membership::{has_joined, join};

/// Runs one BES of a site's file until SIGTERM.
pub async fn serve(file: &std::path::Path, name: Option<&gridcoop_model::Name>) -> anyhow::Result<()> {
    let settings = config::Settings::load(file, name)?;
    membership::key(&settings.state_dir, &settings.config)?;
    anyhow::bail!("the BES has no backend")
}
