//! The backend alone, for what a co-operative cannot be made to ask of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use std::time::Duration;

use gridcoop_batch::{BatchSystem, End, Pbs, Phase, Refusal, Request, Terms};
use gridcoop_model::{Cores, Resources, Timestamp};
use nix::unistd::{User, getuid};
use tokio::runtime::Runtime;

use super::cluster::{Cluster, History};
use crate::harness::{assert_has, eventually, eventually_some, skip};

fn wait<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

fn request(queue: &str, cores: u32) -> Request {
    Request {
        attempt: "00000000-0000-0000-0000-000000000001".parse().unwrap(),
        terms: Terms { partition: Some(queue.into()), ..Terms::default() },
        run_as: None,
        resources: Resources { cores: Some(Cores(cores)), ..Resources::default() },
        time: Duration::from_secs(600),
        features: Vec::new(),
        command: vec!["sleep".into(), "600".into()],
        log: "/dev/null".into(),
    }
}

fn phase(pbs: &Pbs, job: &str) -> Option<Phase> {
    wait(pbs.poll(&[])).unwrap().into_iter().find(|seen| seen.job == job).map(|seen| seen.phase)
}

fn remove(pbs: &Pbs, jobs: &[String]) {
    wait(pbs.cancel(None, jobs)).unwrap();
    eventually("the jobs have left", || jobs.iter().all(|job| phase(pbs, job).is_none()));
}

/// Puts a script in the place of one of the stand-in's commands, which it can reach as `"$0.plain"`.
fn wrap(hill: &Cluster, command: &str, script: &str) {
    let path = hill.folder.join(command);
    fs::rename(&path, path.with_extension("plain")).unwrap();
    fs::write(path.with_extension("new"), format!("#!/bin/sh\n{script}\n")).unwrap();
    // Another thread's child may still hold that file open for writing, which would keep it from running.
    std::process::Command::new("cp").arg(path.with_extension("new")).arg(&path).status().unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn a_job_is_followed_to_its_end(history: History) -> Option<Vec<Phase>> {
    let hill = Cluster::up(history)?;
    let pbs = hill.backend();
    let idle = || wait(pbs.survey(&Terms::default())).unwrap().idle.unwrap().cores.0;
    eventually("the node is idle", || idle() == 8);
    let jobs = [6, 4, 64].map(|cores| wait(pbs.submit(&request("workq", cores))).unwrap());
    eventually("the first runs", || phase(&pbs, &jobs[0]) == Some(Phase::Running));
    let reason = eventually_some("the third is stuck", || match phase(&pbs, &jobs[2]) {
        Some(Phase::Stuck(reason)) => Some(reason),
        _ => None,
    });
    assert_has(&reason, "ncpus");
    assert_eq!((phase(&pbs, &jobs[1]), idle()), (Some(Phase::Queued), 2));
    remove(&pbs, &jobs[1..]);
    remove(&pbs, &jobs);
    let asked = [&["9999999".into()], &jobs[..]].concat();
    Some(wait(pbs.look_up(&asked, Timestamp::from_seconds(0))).into_iter().map(|seen| seen.phase).collect())
}

#[test]
fn history_tells_how_jobs_ended() {
    let Some(ends) = a_job_is_followed_to_its_end(History::On) else { return };
    assert_eq!(ends, vec![Phase::Ended(End::Cancelled); 3]);
}

#[test]
fn without_history_live_jobs_are_seen_and_no_end_is_made_up() {
    let Some(ends) = a_job_is_followed_to_its_end(History::Off) else { return };
    assert_eq!(ends, []);
}

#[test]
fn a_queues_limits_are_surveyed_and_its_refusals_told_apart() {
    let Some(hill) = Cluster::up(History::Off) else { return };
    let (pbs, small) = (hill.backend(), request("small", 1));
    assert_eq!(wait(pbs.partitions()).unwrap(), ["workq", "small"]);
    let survey = wait(pbs.survey(&small.terms)).unwrap();
    assert_eq!((survey.max_time, survey.closed), (Some(Duration::from_secs(3600)), None));
    assert!(matches!(wait(pbs.submit(&request("small", 5))), Err(Refusal::Never(_))));
    let first = wait(pbs.submit(&small)).unwrap();
    assert!(matches!(wait(pbs.submit(&small)), Err(Refusal::NotNow(_))));
    remove(&pbs, &[first]);
    remove(&pbs, &[wait(pbs.submit(&small)).unwrap()]);
}

#[test]
fn a_server_that_is_down_fails_every_call() {
    let Some(mut hill) = Cluster::stand_in(8, History::On) else { return };
    let pbs = hill.backend();
    hill.stop();
    assert_has(&wait(pbs.poll(&[])).unwrap_err().0, "cannot connect");
    assert!(wait(pbs.survey(&Terms::default())).is_err() && wait(pbs.cancel(None, &["1".into()])).is_err());
    assert!(matches!(wait(pbs.submit(&request("workq", 1))), Err(Refusal::Unanswered(_))));
}

#[test]
fn a_job_whose_qsub_lost_its_answer_is_found_by_its_tag() {
    let Some(hill) = Cluster::stand_in(8, History::Off) else { return };
    wrap(&hill, "qsub", r#""$0.plain" "$@" >/dev/null; echo 'qsub: End of File' >&2; exit 1"#);
    let (pbs, request) = (hill.backend(), request("workq", 1));
    assert!(matches!(wait(pbs.submit(&request)), Err(Refusal::Unanswered(_))));
    assert_eq!(wait(pbs.poll(&[])).unwrap()[0].attempt, request.attempt);
}

#[test]
fn a_poll_of_five_thousand_jobs_is_one_call() {
    let Some(hill) = Cluster::stand_in(8, History::Off) else { return };
    let pbs = hill.backend();
    wait(pbs.submit(&request("workq", 64))).unwrap();
    // The one real record, under 5,000 numbers.
    let copies = r#"awk -v RS= '{ sub(/^Job Id: 1/, ""); for (n = 1; n <= 5000; n++) print "Job Id: " n $0 "\n" }'"#;
    wrap(&hill, "qstat", &format!(r#""$0.plain" "$@" | {copies}"#));
    fs::remove_file(hill.folder.join("calls")).unwrap();
    let known = Vec::from_iter((1..=5000).map(|number| format!("{number}.pbshost")));
    assert_eq!(Vec::from_iter(wait(pbs.poll(&known)).unwrap().into_iter().map(|seen| seen.job)), known);
    let user = User::from_uid(getuid()).unwrap().unwrap().name;
    assert_eq!(fs::read_to_string(hill.folder.join("calls")).unwrap(), format!("qstat -f -w -u {user}\n"));
}

#[test]
fn a_qstat_that_cannot_select_users_is_asked_for_every_job() {
    let Some(hill) = Cluster::stand_in(8, History::Off) else { return };
    wrap(
        &hill,
        "qstat",
        r#"[ "$3" != -u ] || { echo 'Job ID  Username' | tee -a "$0.tables"; exit; }; "$0.plain" "$@""#,
    );
    let pbs = hill.backend();
    let job = wait(pbs.submit(&request("workq", 1))).unwrap();
    assert!(phase(&pbs, &job).is_some() && phase(&pbs, &job).is_some());
    assert_eq!(fs::read_to_string(hill.folder.join("qstat.tables")).unwrap().lines().count(), 1);
}

#[test]
fn a_mapped_account_submits_and_cancels_in_a_clean_environment() {
    let Some(hill) = Cluster::stand_in(8, History::Off) else { return };
    let sudo = std::process::Command::new("sudo").args(["-n", "-u", "nobody", "true"]).output();
    if !sudo.is_ok_and(|sudo| sudo.status.success()) {
        return skip("sudo does not let this account act as nobody").unwrap_or(());
    }
    fs::set_permissions(&hill.folder, fs::Permissions::from_mode(0o755)).unwrap();
    wrap(&hill, "qsub", r#"echo "1.$(id -un)$CARGO_MANIFEST_DIR$SUDO_USER""#);
    wrap(&hill, "qdel", r#"echo "$(id -un) $*" >&2; exit 1"#);
    let pbs = hill.backend();
    let job = wait(pbs.submit(&Request { run_as: Some("nobody".into()), ..request("workq", 1) })).unwrap();
    assert_eq!(wait(pbs.cancel(Some("nobody"), &[job])).unwrap_err().0, "nobody 1.nobody");
}
