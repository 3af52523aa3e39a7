//! Not written yet.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(super) async fn run(command: Command, _json: bool) -> Result<ExitCode> {
    match command {}
}
