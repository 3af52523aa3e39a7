//! An attempt's folder, in which the real runner carries out an order with no co-operative around it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use gridcoop_runner::spool::{JOB, ORDER, Order, STATUS, Sandbox, Size, Status};

use crate::harness::{Run, binary};
use crate::isolation::bubblewrap;

pub(super) struct Attempt {
    pub folder: tempfile::TempDir,
    pub order: Order,
}

pub(super) fn ended(code: i32) -> Status {
    Status::Ended { code, stopped: None }
}

/// None, and where it works a sandbox.
pub(super) fn isolations() -> Vec<Option<Sandbox>> {
    let read_only = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys"].map(PathBuf::from).into();
    [None].into_iter().chain(bubblewrap().map(|()| Some(Sandbox { read_only, ..Sandbox::default() }))).collect()
}

impl Attempt {
    pub(super) fn new(sandbox: &Option<Sandbox>, command: &[&str]) -> Self {
        let order = serde_json::json!({
            "executable": command[0], "arguments": command[1..], "environment": { "COOP_JOB_ID": "17" }, "name": "fit",
            "time_limit": Duration::from_secs(100), "grace": Duration::from_secs(1), "sandbox": sandbox,
            "size": Size { cores: 4, nodes: 1, tasks: 2, ..Size::default() },
        });
        let folder = tempfile::Builder::new().prefix("coop-attempt-").tempdir_in("/tmp").unwrap();
        fs::create_dir(folder.path().join(JOB)).unwrap();
        Self { folder, order: serde_json::from_value(order).unwrap() }
    }

    pub(super) fn job(&self) -> PathBuf {
        self.folder.path().join(JOB)
    }

    #[track_caller]
    pub(super) fn run(&self) -> Status {
        self.run_by(Command::new(binary()))
    }

    #[track_caller]
    pub(super) fn run_by(&self, mut coop: Command) -> Status {
        fs::write(self.folder.path().join(ORDER), serde_json::to_vec(&self.order).unwrap()).unwrap();
        coop.arg("runner").arg(self.folder.path()).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", "/own");
        let run = Run::of(coop.current_dir("/"), "");
        eprint!("{}{}", run.stderr, self.read("stderr"));
        serde_json::from_str(&self.read(STATUS)).expect("the runner leaves a status")
    }

    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }
}
