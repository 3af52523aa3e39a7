//! What `coop up` prints. The supervisor keeps it current in a file.

use std::path::PathBuf;

use anyhow::Result;
use gridcoop_service_kit::files::write_private;
use serde::{Deserialize, Serialize};

use super::census::{self, Role};
use super::folder::Folder;

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) url: String,
    pub(super) home: PathBuf,
    pub(super) database_url: String,
    pub(super) services: Vec<Service>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Service {
    pub(super) name: String,
    /// Absent while it waits to be started again.
    pub(super) pid: Option<u32>,
}

impl Answer {
    pub(super) fn publish(&self, folder: &Folder) -> Result<()> {
        write_private(&folder.answer(), serde_json::to_string(self)?)
    }

    pub(super) fn withdraw(folder: &Folder) -> Result<()> {
        match std::fs::remove_file(folder.answer()) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// `None` unless a live supervisor stands behind it.
    pub(super) fn read(folder: &Folder) -> Result<Option<Self>> {
        if !folder.answer().exists() || census::find(folder, Role::Supervisor)?.is_empty() {
            return Ok(None);
        }
        let Ok(bytes) = std::fs::read(folder.answer()) else { return Ok(None) };
        Ok(Some(serde_json::from_slice(&bytes)?))
    }

    /// The name of a service whose process has died, if one's has.
    pub(super) fn absentee(&self, folder: &Folder) -> Result<Option<&str>> {
        let alive: Vec<_> =
            census::find(folder, Role::Service)?.iter().map(|pid| u32::try_from(pid.as_raw()).ok()).collect();
        Ok(self.services.iter().find(|service| !alive.contains(&service.pid)).map(|service| service.name.as_str()))
    }
}
