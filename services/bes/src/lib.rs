//! The adapter around one partition of a batch system: its capacity, its attempts and its signed usage records.
//!
//! It dials out to the gateway and never sees Postgres. One task follows each attempt, one polls the batch system for
//! all of them, and one keeps each link; they share the `Roster`.

mod admission;
mod attempt;
mod capacity;
mod config;
pub mod joining;
mod journal;
mod link;
mod membership;
mod poller;
mod roster;
mod site;
mod spool;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use gridcoop_model::Name;
use gridcoop_service_kit::shutdown_signal;

pub use config::{Backend, BesConfig, Isolation, QueueConfig, SiteFile};
pub use membership::{has_joined, join};

/// Runs one BES of a site's file until SIGTERM. Its jobs go on, and the next start takes them up.
pub async fn serve(file: &Path, name: Option<&Name>) -> Result<()> {
    let settings = config::Settings::load(file, name)?;
    let (shutdown, name) = (shutdown_signal()?, settings.config.name.clone());
    let (site, records) = site::Site::open(settings).await.with_context(|| format!("the BES {name} cannot start"))?;
    let site = Arc::new(site);
    for record in records {
        attempt::resume(&site, record)?;
    }
    tokio::select! {
        () = shutdown.cancelled() => Ok(()),
        error = site.journal.failure() => Err(error),
        never = poller::poll(&site) => match never {},
        never = poller::cancel(&site) => match never {},
        never = site.spool.tidy(|attempt| site.roster().holds(attempt)) => match never {},
        never = link::keep_all(&site) => match never {},
    }
}
