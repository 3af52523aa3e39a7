//! Real servers' replies, which `COOP_CORPUS` points to.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use gridcoop_model::{Bytes, Timestamp};

use super::super::Dialect::{self, Pro, Torque};
use super::super::queues::Server;
use super::super::{jobs, nodes, submission};
use super::{TAG, reply};
use crate::commands::Reply;
use crate::{End, Phase, Refusal, Sighting};

struct Corpus(PathBuf);

impl Corpus {
    fn find() -> Option<Self> {
        let folder = env::var_os("COOP_CORPUS");
        if folder.is_none() {
            assert!(env::var_os("CI").is_none(), "CI is set, so COOP_CORPUS must name the corpus's folder");
            eprintln!("skipped: COOP_CORPUS does not name the corpus's folder");
        }
        folder.map(|folder| Self(folder.into()))
    }

    /// A reply of OpenPBS's, with every job made ours.
    fn live(&self, name: &str) -> Reply {
        let part = |end| fs::read_to_string(self.0.join(format!("pbs-live/{name}.{end}"))).unwrap();
        reply(part("rc").trim().parse().unwrap(), &made_ours(&part("stdout")), &part("stderr"))
    }

    /// Other projects' excerpts have lost their last blank line.
    fn excerpt(&self, name: &str) -> String {
        let mut files = fs::read_dir(self.0.join("pbs")).unwrap().map(|file| file.unwrap().path());
        let file = files.find(|file| file.to_string_lossy().ends_with(&format!("--{name}"))).unwrap();
        format!("{}\n\n", fs::read_to_string(file).unwrap().trim_end())
    }

    fn job(&self, name: &str) -> Sighting {
        jobs::live(self.live(name), Pro, &["us".into()]).unwrap().remove(0)
    }
}

fn made_ours(listing: &str) -> String {
    let line = |line: &str| match line.split_once(" = ") {
        Some((key @ "    Job_Name", _)) => format!("{key} = {TAG}\n"),
        Some((key @ "    Job_Owner", _)) => format!("{key} = us@login\n"),
        _ => format!("{line}\n"),
    };
    listing.lines().map(line).collect()
}

#[test]
fn every_state_of_a_real_job_is_read() {
    let Some(corpus) = Corpus::find() else { return };
    assert_eq!(Dialect::of(&corpus.live("version")), Ok(Pro));
    let never = "Can Never Run: Insufficient amount of resource: ncpus (R: 64 A: 16 T: 16)";
    for (name, phase) in [
        ("queued", Phase::Queued),
        ("held", Phase::Queued),
        ("never-runs", Phase::Stuck(never.into())),
        ("running", Phase::Running),
        ("exiting", Phase::Completing),
        ("finished-exit0", Phase::Ended(End::Exited)),
        ("finished-exit3", Phase::Ended(End::Exited)),
        ("vars-exportall", Phase::Ended(End::Exited)),
        ("killed-walltime", Phase::Ended(End::TimeLimit)),
        ("deleted-queued", Phase::Ended(End::Cancelled)),
        ("deleted-running", Phase::Ended(End::Cancelled)),
    ] {
        assert_eq!(corpus.job(&format!("{name}-text")).phase, phase, "{name}");
    }
    let job = corpus.job("killed-walltime-text");
    assert_eq!(
        [job.started_at, job.ended_at],
        [1_798_218_621, 1_798_218_641].map(|at| Some(Timestamp::from_seconds(at)))
    );
    assert_eq!((job.ran, job.nodes.as_deref()), (Some(Duration::from_secs(19)), Some("pbshost")));
}

#[test]
fn a_server_that_is_down_a_complaint_or_a_table_is_never_an_empty_queue() {
    let Some(corpus) = Corpus::find() else { return };
    let table = reply(0, &corpus.excerpt("torque-qstat.txt"), "");
    let no_route = reply(0, &corpus.excerpt("qstat-noroute.stdout.json"), &corpus.excerpt("qstat-noroute.stderr"));
    let live = ["down-qstat-text", "down-qstat-all-json", "histoff-finished-x-text", "table-text"];
    for reply in live.map(|name| corpus.live(name)).into_iter().chain([table, no_route]) {
        assert!(jobs::live(reply, Pro, &["us".into()]).is_err());
    }
}

#[test]
fn one_forgotten_job_does_not_hide_the_rest() {
    let Some(corpus) = Corpus::find() else { return };
    let found = jobs::finished(&corpus.live("several-one-unknown-x-text"), &["us".into()]);
    assert_eq!(Vec::from_iter(found.into_iter().map(|seen| seen.job)), ["7.pbshost"]);
}

#[test]
fn other_versions_jobs_are_read_despite_raw_line_ends() {
    let Some(corpus) = Corpus::find() else { return };
    let phases = |name, dialect| -> String {
        let jobs = jobs::live(reply(0, &made_ours(&corpus.excerpt(name)), ""), dialect, &["us".into()]).unwrap();
        jobs.iter().map(|job| format!("{:?}", job.phase).remove(0)).collect()
    };
    assert_eq!(phases("pbspro-qstat-f.txt", Pro), "QQRQRQ");
    assert_eq!(phases("qstat-f-gpu-job.txt", Pro), "R");
    assert_eq!(phases("qstat-f-unexpected-newlines.txt", Torque), "QRREQQQQQE");
}

#[test]
fn a_count_limit_means_later_and_a_size_limit_never() {
    let Some(corpus) = Corpus::find() else { return };
    let read = |name: &str| submission::read(&corpus.live(name));
    assert_eq!(read("qsub-full"), Ok("2.pbshost".into()));
    for limit in ["queue-user", "queue-all", "server-user"] {
        assert!(matches!(read(&format!("refuse-max-queued-{limit}")), Err(Refusal::NotNow(_))));
    }
    let torque = submission::read(&reply(190, "", &corpus.excerpt("torque-qsub-resources.stderr")));
    for refusal in [read("refuse-resources-max-ncpus"), read("refuse-resources-max-walltime"), torque] {
        assert!(matches!(refusal, Err(Refusal::Never(_))));
    }
    assert_eq!(read("refuse-unknown-queue"), Err(Refusal::Failed("qsub: Unknown queue".into())));
    assert!(matches!(read("down-qsub-foreground"), Err(Refusal::Unanswered(_))));
}

#[test]
fn deleting_a_job_that_has_ended_is_no_error() {
    let Some(corpus) = Corpus::find() else { return };
    for name in ["qdel-running", "qdel-finished", "qdel-several-one-unknown"] {
        assert_eq!(jobs::deleted(corpus.live(name)), Ok(()));
    }
    assert!(jobs::deleted(corpus.live("down-qdel")).is_err());
    assert!(jobs::deleted(reply(159, "", &corpus.excerpt("torque-qdel-unauthorized.stderr"))).is_err());
}

#[test]
fn real_nodes_and_queues_are_surveyed() {
    let Some(corpus) = Corpus::find() else { return };
    let [settings, queues] =
        ["torque2.3-qmgr-c-list-server.txt", "torque2.3-qstat-Q-f.txt"].map(|name| corpus.excerpt(name));
    let server = Server::read(Torque, &settings, &queues).unwrap();
    let survey = |name| server.survey(Some("queue1"), &nodes::read(&corpus.excerpt(name)).unwrap()).unwrap();
    let small = survey("torque2.3-pbsnodes-a.txt");
    assert_eq!((small.nodes[0].size.cores.0, small.nodes[0].size.memory), (2, Bytes(1_025_836 << 10)));
    assert_eq!(Vec::from_iter(small.features), ["queue1", "x86_64"]);
    assert_eq!(survey("torque-pbsnodes_a.txt").nodes.iter().map(|kind| kind.count).sum::<u32>(), 829);
    let pro = survey("pbsnodes-a.txt");
    assert_eq!((pro.nodes.len(), pro.idle), (3, Some(pro.nodes[0].size)));
    let server = Server::read(Pro, &settings, &corpus.excerpt("qstat-Qf-many.txt")).unwrap();
    assert_eq!(server.open_to(&["us".into()]), ["gpu"]);
}
