use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Resources};

use super::super::Dialect::{Pro, Torque};
use super::super::submission::{options, read};
use super::{TAG, reply};
use crate::commands::Reply;
use crate::{Refusal, Request, Terms};

fn request(resources: Resources) -> Request {
    Request {
        attempt: TAG[5..].parse().unwrap(),
        terms: Terms::default(),
        run_as: None,
        resources,
        time: Duration::from_millis(360_060_001),
        features: Vec::new(),
        command: vec!["runner".into()],
        log: "log".into(),
    }
}

/// What follows the time limit, for PBS and for Torque.
fn amounts(request: &Request) -> [String; 2] {
    [Pro, Torque].map(|dialect| options(request, dialect).join(" ").split_once(":01:01 ").unwrap().1.into())
}

#[test]
fn a_serial_job_has_a_generated_name_and_no_rerun_mail_output_or_variables() {
    let line = |dialect| options(&request(Resources::default()), dialect).join(" ");
    let (always, rest) = ("-r n -m n -j oe -o /dev/null -S /bin/sh", format!("-N {TAG} -l walltime=100:01:01"));
    assert_eq!(line(Pro), format!("{always} -f {rest} -l select=1:ncpus=1"));
    assert_eq!(line(Torque), format!("{always} {rest} -l nodes=1:ppn=1"));
}

#[test]
fn threads_and_gpus_share_a_node_and_memory_is_rounded_up() {
    let resources = Resources { cores: Some(Cores(4)), memory: Some(Bytes(1)), gpus: Some(2), ..Default::default() };
    assert_eq!(
        amounts(&Request { features: vec!["ib".into()], ..request(resources) }),
        ["-l select=1:ncpus=4:mem=1mb:ngpus=2:ib=True", "-l nodes=1:ppn=4:gpus=2:ib -l mem=1mb"]
    );
}

#[test]
fn an_mpi_job_gets_exactly_its_cores_on_separate_nodes() {
    let memory = Some(Bytes(30 * Bytes::MIB));
    let [pro, torque] =
        amounts(&request(Resources { cores: Some(Cores(7)), nodes: Some(3), memory, ..Default::default() }));
    let chunks = "1:ncpus=3:mpiprocs=3:ompthreads=1:mem=10mb+2:ncpus=2:mpiprocs=2:ompthreads=1:mem=10mb";
    assert_eq!(pro, format!("-l select={chunks} -l place=scatter"));
    assert_eq!(torque, "-l nodes=1:ppn=3+2:ppn=2 -l mem=30mb");
}

#[test]
fn the_sites_terms_come_last() {
    let [partition, qos, account] = ["long", "low", "grid"].map(|name| Some(name.into()));
    let terms = Terms { partition, qos, account, arguments: vec!["-P".into(), "x".into()] };
    for line in amounts(&Request { terms, ..request(Resources::default()) }) {
        assert!(line.ends_with("=1 -l qos=low -q long -A grid -P x"), "{line}");
    }
}

#[test]
fn a_reply_is_judged_by_its_status_and_a_whole_line() {
    let banner = "30 hours left\n12.5\n17.head.example\n";
    assert_eq!(read(&reply(0, banner, "qsub: would exceed nothing")), Ok("17.head.example".into()));
    assert_eq!(read(&reply(0, "17\n", "")), Ok("17".into()));
    assert_eq!(read(&reply(1, "17.head\n", "qsub: Bad\nUID")), Err(Refusal::Failed("qsub: Bad UID".into())));
}

#[test]
fn with_no_clear_answer_the_outcome_is_unknown() {
    for unclear in [reply(0, "", ""), reply(0, "2026\n17\n", ""), reply(1, "", "qsub: End of File"), Reply::default()] {
        assert!(matches!(read(&unclear), Err(Refusal::Unanswered(_))), "{unclear:?}");
    }
}
