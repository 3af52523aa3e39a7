//! `coop down`: stops a folder's processes, whether or not their supervisor is alive.

use anyhow::{Result, bail};

use super::census::{self, Role};
use super::folder::Folder;
use super::{Deadline, PATIENCE};

/// Says whether anything was running.
pub(super) async fn stop(folder: &Folder) -> Result<bool> {
    let mut any = false;
    let deadline = Deadline::after(PATIENCE);
    // With the lock, no `coop up` can start processes while the rest are stopped.
    let _lock = loop {
        any |= census::stop(folder, Role::Supervisor).await?;
        if !folder.lock().try_exists()? {
            break None;
        }
        if let Some(lock) = folder.try_lock()? {
            break Some(lock);
        }
        if !deadline.pause().await {
            bail!("{} is in use, but not on this machine; stop it where it was started", folder.path().display());
        }
    };
    Ok(census::stop_supervised(folder).await? || any)
}

pub(super) async fn run(folder: &Folder) -> Result<()> {
    if stop(folder).await? {
        eprintln!("The co-operative in {} has stopped.", folder.path().display());
        eprintln!("Jobs that are running keep running; the next \"coop up\" collects their results.");
    } else {
        eprintln!("No co-operative is running in {}.", folder.path().display());
    }
    Ok(())
}
