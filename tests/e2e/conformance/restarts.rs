//! The BES is killed at each step of an attempt. The job still starts once, succeeds and is charged once.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use toml::{Table, Value};

use super::Occupy;
use crate::harness::{Coop, eventually, eventually_some, hold_until, rows};

/// Puts wrappers before the submit commands, which kill their BES once if the test has asked for that.
pub(super) fn with_traps(table: &str, coop: &Coop) -> String {
    let mut file: Table = table.parse().unwrap();
    let bes = file["bes"][0].as_table_mut().unwrap();
    let env = bes.entry("env").or_insert(Table::new().into()).as_table_mut().unwrap();
    let path = env.get("PATH").and_then(Value::as_str).map_or_else(|| std::env::var("PATH").unwrap(), String::from);
    let traps = coop.cwd.join("traps");
    for command in ["sbatch", "qsub"] {
        let spring = |when| format!("if rm '{}/{when}' 2>/dev/null; then kill -9 $PPID; exit 1; fi", traps.display());
        let script = format!(
            "#!/bin/sh\n{}\nreply=$(PATH='{path}' {command} \"$@\"); status=$?\n{}\necho \"$reply\"; exit $status\n",
            spring("before"),
            spring("after")
        );
        let wrapper = coop.write(&format!("traps/{command}"), script);
        fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    }
    env.insert("PATH".into(), format!("{}:{path}", traps.display()).into());
    file.to_string()
}

struct Trial<'a> {
    coop: &'a Coop,
    step: &'a str,
    job: String,
}

impl<'a> Trial<'a> {
    /// The job notes its start, waits for `release`, notes its end, and copies its input.
    fn submit(coop: &'a Coop, step: &'a str) -> Self {
        Self::submit_with(coop, step, &[])
    }

    fn submit_with(coop: &'a Coop, step: &'a str, options: &[&str]) -> Self {
        let (input, notes) = (format!("{step}.in"), coop.write(&format!("{step}.notes"), ""));
        coop.write(&input, step);
        let script =
            format!("echo start >>'{0}'; {1}; cat {input}; echo end >>'{0}'", notes.display(), hold_until(coop, step));
        Self { coop, step, job: coop.submit(&[options, &["--input", &input, "--", "sh", "-c", &script]].concat()) }
    }

    fn await_notes(&self, notes: &str) {
        let noted = || self.coop.read(&format!("{}.notes", self.step)) == notes;
        eventually(&format!("the job of the step {} has noted {notes:?}", self.step), noted);
    }

    fn release(&self) {
        self.coop.write(self.step, "");
        self.await_notes("start\nend\n");
    }

    fn await_end_at_the_bes(&self) {
        let has_ended = |held: &serde_json::Value| held["job"] == *self.job && held["state"] == "ended";
        eventually("the BES has seen the end", || {
            self.coop.json(&["bes", "status"])["jobs"].as_array().unwrap().iter().any(has_ended)
        });
    }

    fn finish(self, attempts: u32) {
        self.release();
        assert_eq!(self.coop.await_state(&self.job, "succeeded")["attempts"], attempts, "{}", self.step);
        assert_eq!(self.coop.stdout(&["logs", &self.job]), self.step);
        let charges =
            || Some(rows(self.coop, &["ledger", "usage", "--job", &self.job])).filter(|rows| !rows.is_empty());
        assert_eq!(eventually_some("it is charged", charges).len(), 1, "{}", self.step);
        self.await_notes("start\nend\n");
    }
}

pub(super) fn at_each_step(coop: &Coop, occupy: Option<Occupy>) {
    let kill_while_stopped = |service, reach_the_step: &dyn Fn()| {
        coop.signal(service, Signal::SIGSTOP);
        reach_the_step();
        coop.kill("bes-hill");
        if service != "bes-hill" {
            coop.signal(service, Signal::SIGCONT);
        }
    };

    // Submitting needs the store, so the job is held back until that has been stopped.
    coop.stdout(&["bes", "drain"]);
    eventually("the drain is known", || rows(coop, &["bes", "list"])[0]["state"] == "closed");
    let staging = Trial::submit(coop, "staging");
    kill_while_stopped("store", &|| {
        coop.stdout(&["bes", "resume"]);
        eventually("the BES holds it", || coop.json(&["bes", "status"])["jobs"][0]["state"] == "staging");
    });
    staging.finish(1);

    if let Some(occupy) = occupy {
        // With no job under its tag, the first attempt is barred and handed back.
        for (step, attempts) in [("before", 2), ("after", 1)] {
            let trap = coop.write(&format!("traps/{step}"), "");
            Trial::submit(coop, step).finish(attempts);
            assert!(!trap.exists());
        }
        occupy(&hold_until(coop, "vacate"));
        let queued = Trial::submit(coop, "queued");
        coop.await_state(&queued.job, "queued");
        coop.kill("bes-hill");
        coop.write("vacate", "");
        queued.finish(1);
    }

    let steps = [
        ("running", None),
        ("ended", Some("bes-hill")),
        ("storing", Some("store")),
        ("reporting", Some("gridqueue-low")),
    ];
    let trials = steps.map(|(step, stopped)| (Trial::submit_with(coop, step, &["--queue", "low"]), stopped));
    trials.iter().for_each(|(trial, _)| trial.await_notes("start\n"));
    for (trial, stopped) in trials {
        coop.await_state(&trial.job, "running");
        match stopped {
            None => coop.kill("bes-hill"),
            Some("bes-hill") => kill_while_stopped("bes-hill", &|| trial.release()),
            Some(service) => kill_while_stopped(service, &|| {
                trial.release();
                trial.await_end_at_the_bes();
            }),
        }
        trial.finish(1);
    }
}
