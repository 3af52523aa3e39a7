//! A PBS server of one node, with the queues `workq` and `small`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gridcoop_batch::{Commands, Pbs};
use tempfile::TempDir;

use crate::harness::{Run, repository, skip};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum History {
    On,
    Off,
}

/// Make it before the co-operative that uses it.
pub(super) struct Cluster {
    /// Where its commands are.
    pub(super) folder: PathBuf,
    server: Server,
}

enum Server {
    StandIn { process: Child, _folder: TempDir },
    Real { _turn: MutexGuard<'static, ()> },
}

impl Cluster {
    /// The real server if there is one, and otherwise a stand-in with 8 cores. `None` where the test must be skipped.
    #[track_caller]
    pub(super) fn up(history: History) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let Some(folder) = std::env::var_os("COOP_TEST_PBS") else { return Self::stand_in(8, history) };
        let server = Server::Real { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) };
        let cluster = Self { folder: folder.into(), server };
        // The server is somebody's own, so its settings are left as they are.
        if cluster.run(&["qstat", "-B", "-f"], "").ok().contains("job_history_enable = True")
            != (history == History::On)
        {
            return skip(&format!("it needs job history {history:?}, unlike the server in COOP_TEST_PBS"));
        }
        Some(cluster)
    }

    #[track_caller]
    pub(super) fn stand_in(cores: u32, history: History) -> Option<Self> {
        let folder = tempfile::Builder::new().prefix("pbs-").tempdir_in("/tmp").unwrap();
        let mut python = Command::new("python3");
        python.arg("-B").arg(repository("tests/pbs-stand-in/server.py")).arg(folder.path());
        python.arg(cores.to_string()).arg(if history == History::On { "on" } else { "off" });
        let Ok(mut process) = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() else {
            return skip("python3 is not installed");
        };
        let first_line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert_eq!(first_line.expect("the stand-in starts").unwrap(), "ready");
        Some(Self { folder: folder.path().into(), server: Server::StandIn { process, _folder: folder } })
    }

    /// Ends a stand-in and its jobs.
    pub(super) fn stop(&mut self) {
        if let Server::StandIn { process, .. } = &mut self.server {
            drop(process.stdin.take());
            process.wait().unwrap();
        }
    }

    fn path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.folder.display())
    }

    /// The `[[bes]]` table of a BES named hill, on the default queue.
    pub(super) fn bes(&self) -> String {
        format!(
            "[[bes]]\nname = 'hill'\ninstitution = 'north'\nbackend = 'pbs'\n\
             env = {{ PATH = '{}' }}\nisolation = 'none'\npoll = '200ms'\n",
            self.path()
        )
    }

    pub(super) fn backend(&self) -> Pbs {
        Pbs::new(Commands::new(&BTreeMap::from([("PATH".into(), self.path())]), Vec::new()))
    }

    #[track_caller]
    pub(super) fn run(&self, line: &[&str], stdin: &str) -> Run {
        Run::of(Command::new(self.folder.join(line[0])).args(&line[1..]), stdin)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
