//! Finds and stops a folder's processes by their command lines.
//!
//! A file of process ids would miss a child whose supervisor died before writing it, and would name strangers
//! after a reboot. Jobs never match, so they outlive all this.

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::folder::Folder;
use super::{GLANCE, postgres};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Supervisor,
    Service,
    Postgres,
    /// Ends when Postgres does.
    PostgresChild,
}

impl Role {
    /// The signal that asks it to stop, and how long it then has.
    fn notice(self) -> (Option<Signal>, Duration) {
        match self {
            Self::Supervisor => (Some(Signal::SIGTERM), Duration::from_secs(60)),
            Self::Service => (Some(Signal::SIGTERM), Duration::from_secs(10)),
            // After SIGTERM, Postgres would wait for its clients to leave.
            Self::Postgres => (Some(Signal::SIGINT), Duration::from_secs(30)),
            Self::PostgresChild => (None, Duration::from_secs(2)),
        }
    }
}

fn role(command_line: &[u8], program: &[u8], cluster: &str) -> Option<Role> {
    let words: Vec<&[u8]> = command_line.split(|byte| *byte == 0).collect();
    match words[..] {
        [first, b"supervise", ..] if first == program => Some(Role::Supervisor),
        [first, b"serve", ..] if first == program => Some(Role::Service),
        [first, ..] if first.starts_with(format!("postgres: {cluster}: ").as_bytes()) => Some(Role::PostgresChild),
        _ => words.contains(&format!("--cluster_name={cluster}").as_bytes()).then_some(Role::Postgres),
    }
}

pub(super) fn find(folder: &Folder, wanted: Role) -> Result<Vec<Pid>> {
    let (program, cluster) = (folder.program(), postgres::cluster_name(folder));
    let found = std::fs::read_dir("/proc")?.flatten().filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let command_line = std::fs::read(entry.path().join("cmdline")).ok()?;
        (role(&command_line, program.as_os_str().as_bytes(), &cluster)? == wanted).then_some(pid)
    });
    Ok(found.collect())
}

/// Whether it may still hold a port or a lock: a zombie holds none once its last thread has gone.
fn lingers(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status"))
        .is_ok_and(|status| !(status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")))
}

/// Stops every process with this role, by force if it must, and waits. Says whether there was any.
pub(super) async fn stop(folder: &Folder, role: Role) -> Result<bool> {
    let mut pids = find(folder, role)?;
    let any = !pids.is_empty();
    for (signal, patience) in [role.notice(), (Some(Signal::SIGKILL), Duration::from_secs(10))] {
        for &pid in &pids {
            match kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT)) {
                Ok(()) | Err(nix::Error::ESRCH) => {}
                Err(error) => anyhow::bail!("cannot stop process {pid}: {error}; try as the user who started it"),
            }
        }
        let deadline = Instant::now() + patience;
        while !pids.is_empty() && Instant::now() < deadline {
            tokio::time::sleep(GLANCE).await;
            pids.retain(|pid| lingers(*pid));
        }
    }
    ensure!(pids.is_empty(), "process {} does not end, even after SIGKILL", pids[0]);
    Ok(any)
}

/// Stops what a supervisor runs, the database last. Says whether anything ran.
pub(super) async fn stop_supervised(folder: &Folder) -> Result<bool> {
    let mut any = false;
    for role in [Role::Service, Role::Postgres, Role::PostgresChild] {
        any |= stop(folder, role).await?;
    }
    Ok(any)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_folders_own_processes_are_counted_and_never_a_job() {
        let role = |line: &str| role(line.replace('|', "\0").as_bytes(), b"/d/run/coop", "gridcoop-1a");
        assert_eq!(role("/d/run/coop|supervise|--dir|/d|"), Some(Role::Supervisor));
        assert_eq!(role("/d/run/coop|serve|ledger|"), Some(Role::Service));
        assert_eq!(role("/bin/postgres|-D|x|--cluster_name=gridcoop-1a|"), Some(Role::Postgres));
        assert_eq!(role("postgres: gridcoop-1a: checkpointer "), Some(Role::PostgresChild));
        for stranger in [
            "/d/run/coop|runner|x|",
            "/d2/run/coop|serve|ledger|",
            "less|/d/run/coop|serve|",
            "/bin/postgres|--cluster_name=gridcoop-1ab|",
            "postgres: 15/main: checkpointer",
            "",
        ] {
            assert_eq!(role(stranger), None, "{stranger}");
        }
    }
}
