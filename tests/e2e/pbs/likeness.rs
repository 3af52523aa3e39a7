//! The stand-in is asked what a real OpenPBS was asked, and must answer alike. It may leave attributes out.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::cluster::{Cluster, History};
use crate::harness::{assert_has, corpus, eventually};

const SLEEP: &str = "exec sleep 600";
/// Only the forms of these are compared.
const VARYING: [&str; 5] = ["Job_Owner", "exec_host", "stime", "obittime", "resources_used.walltime"];

struct Replay {
    hill: Cluster,
    captures: PathBuf,
}

impl Replay {
    fn start(history: History) -> Option<Self> {
        Some(Self { captures: corpus()?.join("pbs-live"), hill: Cluster::stand_in(16, history)? })
    }

    fn real(&self, name: &str, part: &str) -> String {
        fs::read_to_string(self.captures.join(format!("{name}.{part}"))).unwrap()
    }

    /// Compares the status and the complaint, and gives the stand-in's output.
    fn ask(&self, name: &str, line: &str, stdin: &str) -> String {
        let run = self.hill.run(&Vec::from_iter(line.split(' ')), stdin);
        assert_eq!(run.code.to_string(), self.real(name, "rc").trim(), "{name}: {run:?}");
        assert_eq!(form(&run.stderr), form(&self.real(name, "stderr")), "{name}");
        run.stdout
    }

    fn same(&self, name: &str, line: &str) {
        assert_eq!(form(&self.ask(name, line, SLEEP)), form(&self.real(name, "stdout")), "{name}");
    }

    fn submit(&self, options: &str, script: &str) -> String {
        let job = self.ask("qsub-full", &format!("qsub {options}"), script);
        assert_eq!(form(&job), form(&self.real("qsub-full", "stdout")));
        job.trim().into()
    }

    fn job(&self, name: &str, job: &str, state: &str) {
        let line = ["qstat", "-x", "-f", job];
        eventually(name, || self.hill.run(&line, "").ok().contains(&format!("job_state = {state}")));
        let (ours, real) = (self.ask(name, &line.join(" "), ""), self.real(name, "stdout"));
        assert!(ours.ends_with("\n\n") && form(ours.lines().next().unwrap()) == form(real.lines().next().unwrap()));
        for (key, value) in attributes(&ours) {
            let (_, real) = attributes(&real).into_iter().find(|(real, _)| *real == key).expect(&key);
            match &*key {
                // The real job was seen while it was still being started.
                "substate" if state == "R" => {}
                "comment" => assert_has(&real, &value),
                "stime" | "obittime" => assert_eq!(value.len(), real.len()),
                key if VARYING.contains(&key) => assert_has(&form(&real), form(&value).rsplit('@').next().unwrap()),
                _ => assert_eq!(value, real, "{name}: {key}"),
            }
        }
    }

    /// These were captured as JSON, in which `a.b` is `b` inside `a`.
    fn settings(&self, name: &str, line: &str, kind: &str) {
        let real: Value = serde_json::from_str(&self.real(name, "stdout")).unwrap();
        for record in self.ask(name, line, "").split_terminator("\n\n") {
            let heading = record.lines().next().unwrap().trim_start_matches(&format!("{kind}: "));
            for (key, value) in attributes(record) {
                let real = key.split('.').fold(&real[kind][heading], |real, key| &real[key]);
                assert_eq!(value, real.to_string().trim_matches('"'), "{name}: {key}");
            }
        }
    }
}

/// With every number made 0.
fn form(text: &str) -> String {
    let mut chars = Vec::from_iter(text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }));
    chars.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    String::from_iter(chars)
}

fn attributes(record: &str) -> Vec<(String, String)> {
    let pair = |line: &str| line.trim_start().split_once(" = ").map(|(key, value)| (key.into(), value.into()));
    let pairs: Vec<_> = record.replace("\n\t", "").lines().filter_map(pair).collect();
    assert!(!pairs.is_empty(), "{record}");
    pairs
}

#[test]
fn the_stand_ins_jobs_look_like_real_ones() {
    let Some(pbs) = Replay::start(History::On) else { return };
    let never = pbs.submit("-N never -l select=1:ncpus=64", SLEEP);
    pbs.job("never-runs-text", &never, "Q");
    pbs.job("held-text", &pbs.submit("-h -N held", SLEEP), "H");
    let done = pbs.submit("-N exit0", "true");
    pbs.job("finished-exit0-text", &done, "F");
    pbs.job("finished-exit3-text", &pbs.submit("-N exit3", "exit 3"), "F");
    pbs.job("killed-walltime-text", &pbs.submit("-N wall -l walltime=00:00:05", SLEEP), "F");
    let full = pbs.submit("-N full -l select=1:ncpus=2:mem=512mb -l walltime=00:10:00", SLEEP);
    pbs.job("running-text", &full, "R");
    let fill = pbs.submit("-N fill -l select=1:ncpus=14", SLEEP);
    let queued = pbs.submit("-N queued -l select=1:ncpus=2:mem=512mb", SLEEP);
    pbs.job("queued-text", &queued, "Q");
    pbs.settings("pbsnodes-busy-json", "pbsnodes -a", "nodes");
    pbs.same("qdel-queued", &format!("qdel {queued}"));
    pbs.job("deleted-queued-text", &queued, "F");
    pbs.same("qdel-running", &format!("qdel {full}"));
    pbs.job("deleted-running-text", &full, "F");
    pbs.same("qdel-finished", &format!("qdel {done}"));
    pbs.same("finished-without-x-text", &format!("qstat -f {done}"));
    for (name, options) in [("several-one-unknown-x-text", "-x"), ("several-unknown-middle-E-json", "-x -E")] {
        let several = pbs.ask(name, &format!("qstat {options} -f {fill} 9999.pbshost {done}"), "");
        assert_eq!(several.matches("Job Id: ").count(), 2);
    }
    pbs.same("qdel-several-one-unknown", &format!("qdel {fill} 9999.pbshost {never}"));
}

#[test]
fn the_stand_in_refuses_forgets_and_goes_down_like_a_real_server() {
    let Some(mut pbs) = Replay::start(History::Off) else { return };
    pbs.same("version", "qstat --version");
    pbs.settings("server-json", "qstat -B -f", "Server");
    pbs.settings("queues-limits-json", "qstat -Q -f", "Queue");
    pbs.same("refuse-resources-max-ncpus", "qsub -q small -l select=1:ncpus=8");
    pbs.same("refuse-resources-max-walltime", "qsub -q small -l walltime=02:00:00");
    let job = pbs.submit("-h -q small", SLEEP);
    pbs.same("refuse-max-queued-queue-user", "qsub -q small");
    pbs.same("refuse-unknown-queue", "qsub -q nosuch");
    pbs.same("refuse-unknown-resource", "qsub -l nosuch=1");
    pbs.same("histoff-finished-x-text", &format!("qstat -x -f {job}"));
    pbs.same("qdel-queued", &format!("qdel {job}"));
    pbs.same("histoff-finished-text", &format!("qstat -f {job}"));
    pbs.same("histoff-qdel", &format!("qdel {job}"));
    pbs.hill.stop();
    pbs.same("down-qstat-text", &format!("qstat -x -f {job}"));
    pbs.same("down-qsub-foreground", "qsub -f -N down");
    pbs.same("down-qdel", &format!("qdel {job}"));
    pbs.same("down-pbsnodes-json", "pbsnodes -a");
}
