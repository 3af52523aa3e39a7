//! What runs inside a batch job: it claims the attempt, starts the user's program, holds it to its limits, ends all
//! that it started, and leaves word of how it ended.
//!
//! A compute node may have no network, so this crate knows only the attempt's folder in the shared spool.

mod launch;
pub mod processes;
pub mod spool;
mod supervise;

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use spool::{Order, Status};

/// `coop runner FOLDER`. It exits with 0 or 1 alone, because some batch systems act on other codes.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let [folder] = &arguments[..] else {
        eprintln!("\"coop runner\" is what a BES starts inside a batch job; to run a job, see \"coop run --help\"");
        return ExitCode::from(2);
    };
    let run = |runtime: tokio::runtime::Runtime| runtime.block_on(run(folder.as_ref()));
    match tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(run) {
        Ok(Some(Status::Ended { code: 0, stopped: None }) | None) => ExitCode::SUCCESS,
        Ok(Some(_)) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("the runner cannot use {folder:?}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// `None` if the attempt was claimed before.
async fn run(folder: &Path) -> io::Result<Option<Status>> {
    let supervisor = supervise::Supervisor::new()?;
    match fs::create_dir(folder.join(spool::CLAIM)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        claimed => claimed?,
    }
    let order: Order = serde_json::from_slice(&fs::read(folder.join(spool::ORDER))?)?;
    let status = match launch::start(folder, &order)? {
        Ok(program) => supervisor.watch(program, &order).await,
        Err(status) => status,
    };
    let draft = folder.join(spool::STATUS).with_extension("new");
    fs::write(&draft, serde_json::to_vec(&status)?)?;
    fs::rename(draft, folder.join(spool::STATUS))?;
    Ok(Some(status))
}
