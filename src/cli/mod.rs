//! The client's commands: arguments in, text out.

use std::process::ExitCode;

use gridcoop_client::{Client, Home};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// End your session, and remove its credentials from this machine
    Logout,
}

pub(crate) fn tell(message: impl std::fmt::Display) {
    eprintln!("{message}");
}

pub(crate) async fn run(command: Command, _json: bool) -> anyhow::Result<ExitCode> {
    match command {
        Command::Logout => Client::open(&Home::from_env())?.sign_out().await?,
    }
    Ok(ExitCode::SUCCESS)
}
