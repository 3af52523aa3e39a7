//! The same work, as each system's users would ask for it.

use std::cell::RefCell;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::SLOTS;
use crate::harness::{Coop, Slurm, eventually};

/// Every job is `true`.
pub(crate) trait Contestant {
    /// Takes every slot with one long job.
    fn fill(&self);
    fn submit(&self);
    /// Cancels what `fill` and `submit` left, and waits until it has gone.
    fn clear(&self);
    /// Enough members to take some seconds.
    fn array_size(&self) -> u32;
    /// These two return once the system has recorded the end.
    fn run_array(&self, members: u32);
    fn run_one(&self);
}

/// Blocks in `wait`, so that no polling adds to the time.
fn output(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub(crate) struct PlainSlurm<'a>(pub &'a Slurm);

impl PlainSlurm<'_> {
    pub(crate) const ARRAY_SIZE: u32 = 160;

    fn sbatch(&self, options: &[&str], script: &str) {
        let mut command = Command::new("sbatch");
        output(
            command
                .env("SLURM_CONF", self.0.conf())
                .args(["--output=/dev/null", "--chdir=/tmp", "--wrap", script])
                .args(options),
        );
    }

    /// Watches the record of completed jobs, since `sbatch --wait` looks only every few seconds.
    fn run(&self, options: &[&str], jobs: u32) {
        let before = self.0.completed().len();
        self.sbatch(options, "true");
        while self.0.completed().len() < before + jobs as usize {
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(self.0.completed()[before..].iter().all(|job| job.contains("JobState=COMPLETED")));
    }
}

impl Contestant for PlainSlurm<'_> {
    fn fill(&self) {
        self.sbatch(&[&format!("--cpus-per-task={SLOTS}")], "sleep 600");
        eventually("the long job runs", || !self.0.run("squeue", &["-h", "-t", "R"]).ok().is_empty());
    }

    fn submit(&self) {
        self.sbatch(&[], "true");
    }

    fn clear(&self) {
        for state in ["--state=PENDING", "--state=RUNNING"] {
            self.0.run("scancel", &["--partition=batch", state]).ok();
        }
        eventually("the queue is empty", || self.0.run("squeue", &["-h"]).ok().is_empty());
    }

    fn array_size(&self) -> u32 {
        Self::ARRAY_SIZE
    }

    fn run_array(&self, members: u32) {
        self.run(&[&format!("--array=1-{members}")], members);
    }

    fn run_one(&self) {
        self.run(&[], 1);
    }
}

pub(crate) struct Gridcoop<'a> {
    coop: &'a Coop,
    bes: &'a str,
    array_size: u32,
    submitted: RefCell<Vec<String>>,
}

impl<'a> Gridcoop<'a> {
    pub(crate) fn new(coop: &'a Coop, bes: &'a str, array_size: u32) -> Self {
        Self { coop, bes, array_size, submitted: RefCell::default() }
    }

    fn coop(&self, verb: &str, arguments: &[&str]) -> String {
        output(self.coop.command(&[verb, "--bes", self.bes]).args(arguments))
    }
}

impl Contestant for Gridcoop<'_> {
    fn fill(&self) {
        let job = self.coop("submit", &["--cores", &SLOTS.to_string(), "--", "sleep", "600"]);
        self.coop.await_state(&job, "running");
        self.submitted.borrow_mut().push(job);
    }

    fn submit(&self) {
        self.submitted.borrow_mut().push(self.coop("submit", &["--", "true"]));
    }

    fn clear(&self) {
        let jobs = self.submitted.take();
        // The long job goes last, or the others would start.
        for jobs in [&jobs[1..], &jobs[..1]] {
            self.coop.stdout(&["cancel"].into_iter().chain(jobs.iter().map(String::as_str)).collect::<Vec<_>>());
        }
        self.coop.await_state(&jobs[0], "cancelled");
    }

    fn array_size(&self) -> u32 {
        self.array_size
    }

    fn run_array(&self, members: u32) {
        let job = self.coop("submit", &["--array", &format!("1-{members}"), "--", "true"]);
        output(&mut self.coop.command(&["wait", &job]));
    }

    fn run_one(&self) {
        self.coop("run", &["--", "true"]);
    }
}
