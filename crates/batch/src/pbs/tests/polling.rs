use gridcoop_model::Timestamp;

use super::super::Dialect::{self, Pro, Torque};
use super::super::jobs;
use super::{TAG, reply};
use crate::commands::Reply;
use crate::{End, Error, Phase, Sighting};

/// `attributes` are parted by semicolons.
fn record(number: u32, owner: &str, attributes: &str) -> String {
    let attributes = attributes.replace("; ", "\n    ");
    format!("Job Id: {number}.head\n    Job_Name = {TAG}\n    Job_Owner = {owner}@login\n    {attributes}\n\n")
}

fn poll(reply: Reply) -> Result<Vec<Sighting>, Error> {
    jobs::live(reply, Pro, &["us".into()])
}

fn seen(dialect: Dialect, attributes: &str) -> Sighting {
    jobs::live(reply(0, &record(7, "us", attributes), ""), dialect, &["us".into()]).unwrap().remove(0)
}

#[test]
fn the_version_tells_which_pbs_it_is() {
    assert_eq!(Dialect::of(&reply(0, "pbs_version = 2022.1.1\n", "")), Ok(Pro));
    assert_eq!(Dialect::of(&reply(0, "", "version: 2.3.7\n")), Ok(Torque));
    assert_eq!(Dialect::of(&reply(0, "Version: 6.1.2\nCommit: 1\n", "")), Ok(Torque));
    assert!(Dialect::of(&reply(1, "SGE 8.1.9\n", "")).unwrap_err().0.contains("SGE 8.1.9"));
}

#[test]
fn only_listed_states_are_final() {
    for state in ["R", "S", "U", "C", "NEW"] {
        assert_eq!(seen(Pro, &format!("job_state = {state}; exec_host = a/0")).phase, Phase::Running);
    }
    for state in ["Q", "H", "W", "T", "M", "NEW"] {
        assert_eq!(seen(Pro, &format!("job_state = {state}")).phase, Phase::Queued);
    }
    assert_eq!(seen(Torque, "job_state = E; exit_status = 0").phase, Phase::Completing);
}

#[test]
fn an_exit_status_is_read_in_its_own_dialect() {
    let torque = |status| seen(Torque, &format!("job_state = C; exit_status = {status}")).phase;
    let ends = [End::Exited, End::MemoryLimit, End::TimeLimit, End::Cancelled];
    assert_eq!([1, -10, -11, 271].map(torque), ends.map(Phase::Ended));
    assert_eq!(seen(Pro, "job_state = F; Exit_status = -27").phase, Phase::Ended(End::MemoryLimit));
    assert_eq!(seen(Pro, "job_state = F; substate = 91; Exit_status = 1").phase, Phase::Ended(End::Cancelled));
    for lost in ["Exit_status = -11", "exec_host = a/0"] {
        assert!(matches!(seen(Pro, &format!("job_state = F; {lost}")).phase, Phase::Ended(End::Fault(_))));
    }
}

#[test]
fn a_job_held_after_failed_starts_is_stuck() {
    let phase = seen(Pro, "job_state = H; comment = job held, too many failed attempts to run").phase;
    assert!(matches!(phase, Phase::Stuck(_)));
}

#[test]
fn times_and_wrapped_nodes_are_read() {
    let job = seen(Torque, "job_state = R; exec_host = a/0+a/1+no\n\tde2/0-3; start_time = Fri Jan  2 00:00:01 1970");
    assert_eq!((job.nodes.as_deref(), job.started_at), (Some("a,node2"), Some(Timestamp::from_seconds(86_401))));
    let job = seen(Pro, "job_state = Q; stime = 5; estimated.start_time = 9");
    assert_eq!(job.started_at, Some(Timestamp::from_seconds(9)));
}

#[test]
fn a_reply_that_is_cut_anywhere_inside_a_record_is_an_error() {
    let whole = record(7, "us", "job_state = R; comment = wrapped\n\there");
    for end in 1..whole.len() {
        assert!(poll(reply(0, &whole[..end], "")).is_err(), "{:?}", &whole[..end]);
    }
    assert!(poll(Reply { code: None, ..reply(0, &whole, "") }).is_err());
    assert_eq!(poll(reply(0, "", "")), Ok(Vec::new()));
}

#[test]
fn a_bad_record_or_a_banner_does_not_stop_the_poll() {
    let bad = record(1, "them", "Variable_List = A=\"\\,B=007\n\nJob Id: \u{fffd}\n =\n\t\nraw") + "Job Id:\n\n";
    let text = format!("Welcome\n{bad}{}Goodbye\n", record(2, "us", "stime = soon; exec_host = a/0"));
    let jobs = poll(reply(0, &text, "Maintenance on Friday\n")).unwrap();
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| (&*job.job, &job.phase))), [("2.head", &Phase::Running)]);
}

#[test]
fn ours_are_found_among_many_more_with_the_same_name() {
    let owner = |number| if number % 11 == 0 { "us" } else { "user" };
    let text: String = (0..55_000).map(|number| record(number, owner(number), "job_state = Q")).collect();
    assert_eq!(poll(reply(0, &text, "")).unwrap().len(), 5000);
}

#[test]
fn cancelling_fails_only_for_a_job_that_may_be_alive() {
    let over = "qdel: nonexistent job id: 1.head\n";
    assert_eq!(jobs::deleted(reply(153, "", over)), Ok(()));
    assert!(jobs::deleted(reply(153, "", &format!("qdel: Unauthorized Request 2.head\n{over}"))).is_err());
}
