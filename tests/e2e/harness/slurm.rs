//! A real Slurm cluster of one node, from `scripts/slurm-site`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::ports::Port;
use super::{Run, repository, skip};

const CANNOT_RUN_HERE: i32 = 77;

/// It is stopped when dropped, so make it before the co-operative that uses it.
pub(crate) struct Slurm {
    name: String,
    folder: TempDir,
    _ports: [Port; 2],
}

impl Slurm {
    /// `None` where the test must be skipped. The partitions are `batch` (two days) and `short` (ten minutes).
    #[track_caller]
    pub(crate) fn up(name: &str, cpus: u32) -> Option<Self> {
        Self::up_with(name, cpus, &[])
    }

    /// With the script's variables, `GPUS` and `EXTRA`.
    #[track_caller]
    pub(crate) fn up_with(name: &str, cpus: u32, variables: &[(&str, &str)]) -> Option<Self> {
        // Munge refuses a socket in a folder that not everyone may enter.
        let folder =
            tempfile::Builder::new().prefix("slurm-").permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp");
        let ports = [(); 2].map(|()| Port::any().unwrap());
        let numbers = [cpus, ports[0].number.into(), ports[1].number.into()].map(|number| number.to_string());
        let slurm = Self { name: name.to_owned(), folder: folder.unwrap(), _ports: ports };
        let run = Run::of(slurm.script("up").arg(name).args(numbers).envs(variables.iter().copied()), "");
        if run.code == CANNOT_RUN_HERE {
            return skip(run.stderr.trim());
        }
        run.ok();
        Some(slurm)
    }

    fn script(&self, action: &str) -> Command {
        let mut command = Command::new(repository("scripts/slurm-site"));
        command.arg(action).arg(self.folder.path());
        command
    }

    /// `SLURM_CONF`. The daemons' logs are in `log` beside it.
    pub(crate) fn conf(&self) -> PathBuf {
        self.folder.path().join("slurm.conf")
    }

    /// The `[[bes]]` table of a BES, named after this cluster, on its `batch` partition. More keys may follow it.
    pub(crate) fn bes(&self, institution: &str) -> String {
        format!(
            "[[bes]]\nname = '{}'\ninstitution = '{institution}'\nbackend = 'slurm'\npartition = 'batch'\n\
             env = {{ SLURM_CONF = '{}' }}\nisolation = 'none'\npoll = '200ms'\n",
            self.name,
            self.conf().display()
        )
    }

    /// Runs one of Slurm's commands against this cluster.
    #[track_caller]
    pub(crate) fn run(&self, program: &str, arguments: &[&str]) -> Run {
        Run::of(
            Command::new(program).args(arguments).env("SLURM_CONF", self.conf()).current_dir(self.folder.path()),
            "",
        )
    }

    pub(crate) fn signal_controller(&self, signal: Signal) {
        let pid = std::fs::read_to_string(self.folder.path().join("slurmctld.pid")).unwrap();
        kill(Pid::from_raw(pid.trim().parse().unwrap()), signal).unwrap();
    }

    /// Slurm's own record: one line for each job that has ended.
    pub(crate) fn completed(&self) -> Vec<String> {
        let record = std::fs::read_to_string(self.folder.path().join("log/jobcomp.txt")).unwrap_or_default();
        record.lines().map(String::from).collect()
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        let run = Run::of(&mut self.script("down"), "");
        if !std::thread::panicking() {
            run.ok();
        }
    }
}
