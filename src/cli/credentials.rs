//! Not written yet.

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(super) async fn run(command: Command, _json: bool) -> Result<()> {
    match command {}
}

/// Hands the store what a job needs to reach its remote files, and names that in the job.
pub(super) async fn attach(
    _client: &gridcoop_client::Client,
    _spec: &mut gridcoop_model::JobSpec,
    _given: &[gridcoop_jobspec::Credential],
) -> Result<()> {
    Ok(())
}
