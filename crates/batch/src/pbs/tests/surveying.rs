use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Footprint};

use super::super::queues::Server;
use super::super::{Dialect, nodes, values};
use crate::{Error, Survey};

/// Each line is a record, and semicolons part its attributes.
fn listing(records: &str) -> String {
    records.lines().map(|record| record.replace("; ", "\n    ") + "\n\n").collect()
}

const QUEUES: &str = "\
Queue: gpu; resources_max.walltime = 02:00:00; resources_max.nodect = 2; enabled = True; started = False
Queue: big; default_chunk.Qlist = big; default_chunk.mem = 1gb; from_route_only = True; enabled = True; started = True
Queue: staff; acl_user_enable = True; acl_users = -us@login,*; enabled = True; started = True
Queue: old; resources_default.neednodes = slow; enabled = False; started = True
Queue: all; route_destinations = gpu,big@head,all; enabled = True; started = True";
const NODES: &str = "\
g; state = free; queue = gpu; resources_available.ncpus = 8; resources_available.ngpus = 2; \
resources_available.ib = True; resources_available.ssd = False; resources_assigned.ncpus = 3; resources_assigned.ngpus = 1
b; state = state-unknown,down; resources_available.ncpus = 64; resources_available.Qlist = a,big
x; state = job-exclusive; resources_available.ncpus = 4; resources_assigned.ncpus = 1
unreadable; state = free; resources_available.ncpus = many
t; state = free; np = 16; properties = slow; jobs = 0/1.head, 1-3,5/2.head";

fn server(scheduling: bool) -> Server {
    let settings =
        format!("Server: head; default_queue = all; resources_max.walltime = 10:00:00; scheduling = {scheduling}");
    Server::read(Dialect::Pro, &listing(&settings), &listing(QUEUES)).unwrap()
}

fn survey(queue: Option<&str>) -> Result<Survey, Error> {
    server(true).survey(queue, &nodes::read(&listing(NODES)).unwrap())
}

fn cores(survey: &Survey) -> Vec<u32> {
    survey.nodes.iter().map(|kind| kind.size.cores.0).collect()
}

#[test]
fn a_queue_has_only_the_nodes_that_the_site_ties_to_it() {
    let cores = |queue| cores(&survey(Some(queue)).unwrap());
    assert_eq!(["gpu", "big", "staff", "old"].map(cores), [&[8][..], &[64], &[64, 4, 16], &[16]]);
}

#[test]
fn limits_and_features_are_the_queues_own() {
    let gpu = survey(Some("gpu")).unwrap();
    assert_eq!((gpu.max_time, gpu.max_nodes), (Some(Duration::from_secs(7200)), Some(2)));
    assert_eq!(gpu.idle, Some(Footprint { cores: Cores(5), memory: Bytes(0), gpus: 1 }));
    assert_eq!(Vec::from_iter(gpu.features), ["ib"]);
}

#[test]
fn a_node_that_is_down_or_held_whole_is_not_idle() {
    assert_eq!(survey(Some("staff")).unwrap().idle.unwrap().cores, Cores(11));
}

#[test]
fn a_routing_queue_offers_what_its_destinations_do() {
    let all = survey(None).unwrap();
    assert_eq!(cores(&all), [8, 64]);
    assert_eq!((all.max_time, all.max_nodes, all.closed), (Some(Duration::from_secs(36_000)), None, None));
}

#[test]
fn a_closed_queue_says_why_and_an_unknown_one_is_named() {
    for (queue, why) in [("gpu", "stopped"), ("old", "disabled"), ("big", "down")] {
        assert!(survey(Some(queue)).unwrap().closed.unwrap().ends_with(why));
    }
    let paused = server(false).survey(None, &nodes::read(&listing(NODES)).unwrap()).unwrap();
    assert!(paused.closed.unwrap().contains("scheduling"));
    assert!(survey(Some("long")).unwrap_err().0.contains("\"long\""));
}

#[test]
fn only_queues_that_take_our_jobs_are_listed_and_the_default_comes_first() {
    assert_eq!(server(true).open_to(&["us".into()]), ["all", "gpu"]);
    assert_eq!(server(true).open_to(&["them".into()]), ["all", "gpu", "staff"]);
}

#[test]
fn a_bare_time_is_seconds_and_other_forms_are_not_guessed_at() {
    let seconds = |text| values::period(text).map(|period| period.as_secs());
    assert_eq!(["90", "10:00", "100:00:01"].map(seconds), [90, 600, 360_001].map(Some));
    assert_eq!(["", "1-12", "1:0:0:0", "soon"].map(seconds), [None; 4]);
    assert_eq!(["7", "2KB", "1gb", "1kw"].map(values::size), [7, 2048, 1 << 30, 8192].map(|size| Some(Bytes(size))));
    assert_eq!(["kb", "1xb", "99999999pb"].map(values::size), [None; 3]);
}
