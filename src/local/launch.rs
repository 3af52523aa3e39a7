//! Starts a folder's supervisor, or finds the one that it has.

use std::fs::File;
use std::io;

use anyhow::{Context, Result, anyhow, bail};
use gridcoop_service_kit::files::write_private;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, linkat};
use tokio::process::{Child, Command};

use super::answer::Answer;
use super::census::{self, Role};
use super::folder::Folder;
use super::log::Log;
use super::settings::Settings;
use super::{Deadline, GLANCE, PATIENCE, SUPERVISOR, refused};

pub(super) enum Claim {
    /// The folder's lock: nothing supervises it.
    Ours(File),
    Running(Answer),
}

/// Waits out another supervisor's start or stop, and any restart that it is making.
pub(super) async fn claim(folder: &Folder) -> Result<Claim> {
    let mut deadline = Deadline::after(PATIENCE);
    loop {
        if let Some(lock) = folder.try_lock()? {
            return Ok(Claim::Ours(lock));
        }
        let obstacle = if let Some(answer) = Answer::read(folder)? {
            let Some(name) = answer.absentee(folder)? else { return Ok(Claim::Running(answer)) };
            anyhow!("the co-operative is up, but {name} keeps stopping; see {}", folder.log(name).display())
        } else {
            if !census::find(folder, Role::Supervisor)?.is_empty() {
                deadline = Deadline::after(PATIENCE);
            }
            anyhow!("{} is in use, but not on this machine; stop it where it was started", folder.path().display())
        };
        if !deadline.pause().await {
            return Err(obstacle);
        }
    }
}

/// A supervisor that this process started. It runs on if this is dropped.
pub(super) struct Launched {
    child: Child,
    log: Log,
}

impl Launched {
    /// Without `settings`, the folder keeps those it had.
    pub(super) fn start(folder: &Folder, lock: File, settings: Option<Settings>, port: Option<u16>) -> Result<Self> {
        let settings = match settings {
            Some(settings) => settings,
            None if folder.settings().try_exists()? => Settings::load(&folder.settings()).map_err(refused)?,
            None => Settings::standard()?,
        };
        Answer::withdraw(folder)?;
        write_private(&folder.next_settings(), settings.to_toml()?)?;
        keep_program(folder).with_context(|| format!("cannot copy this program to {}", folder.program().display()))?;

        let (log, file) = Log::open(folder.log(SUPERVISOR))?;
        let mut command = Command::new(folder.program());
        command.args(["supervise", "--dir"]).arg(folder.path()).args(port.map(|port| format!("--port={port}")));
        let child = command.current_dir(folder.path()).stdin(lock).stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("cannot run {}", folder.program().display()))?;
        Ok(Self { child, log })
    }

    /// Waits until jobs can run.
    pub(super) async fn ready(&mut self, folder: &Folder) -> Result<Answer> {
        loop {
            if let Some(answer) = Answer::read(folder)? {
                return Ok(answer);
            }
            if let Ok(ended) = tokio::time::timeout(GLANCE, self.ended()).await {
                ended?;
                bail!("the co-operative was stopped before it was ready");
            }
        }
    }

    /// Waits for the supervisor to end, and gives its error.
    pub(super) async fn ended(&mut self) -> Result<()> {
        let status = self.child.wait().await?;
        match status.code() {
            Some(0) => Ok(()),
            Some(_) => bail!(self.log.last_words()),
            None => bail!("the supervisor died ({status}); \"coop up\" or \"coop down\" deals with what it left"),
        }
    }

    pub(super) async fn stop(&mut self) -> Result<()> {
        if let Some(pid) = self.child.id() {
            kill(Pid::from_raw(pid.try_into()?), Signal::SIGTERM)?;
        }
        self.child.wait().await?;
        Ok(())
    }
}

/// Restarts must run this version, even after a rebuild or an upgrade has replaced the installed one.
fn keep_program(folder: &Folder) -> io::Result<()> {
    const RUNNING: &str = "/proc/self/exe";
    let scratch = tempfile::tempdir_in(folder.program().with_file_name(""))?;
    let new = scratch.path().join("coop");
    if linkat(AT_FDCWD, RUNNING, AT_FDCWD, &new, AtFlags::AT_SYMLINK_FOLLOW).is_err() {
        std::fs::copy(RUNNING, &new)?;
    }
    std::fs::rename(new, folder.program())
}
