//! Not written yet.

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(super) async fn run(command: Command, _json: bool) -> Result<()> {
    match command {}
}
