use gridcoop_model::{Bytes, Cores, Policy, Timestamp};

use super::world::{World, bes, job, name, node, seconds};
use crate::{Bes, Live, Waiting};

fn placed(bes: Bes, waiting: Waiting) -> (usize, String) {
    let world =
        World::new(Policy::Balanced, [bes], [waiting.clone().times(99), Waiting { id: job(2, 1).id, ..waiting }]);
    (world.plan().placements.len(), world.reason(2))
}

#[test]
fn a_bes_fills_until_one_resource_runs_out() {
    let hill = || bes("hill", 0).of_nodes(&[(2, node(8, 16, 2))]);
    assert_eq!(placed(hill(), job(1, 3)), (5, "only 1 core free".into()));
    let large = job(1, 1).asking(|asked| asked.memory = Some(Bytes(10 * Bytes::GIB)));
    assert_eq!(placed(hill(), large), (3, "only 2 GiB of memory free".into()));
    assert_eq!(placed(hill(), job(1, 1).asking(|asked| asked.gpus = Some(1))), (4, "no GPUs free".into()));
}

#[test]
fn a_bes_fills_until_a_cap_is_reached() {
    let capped = |cap: fn(&mut _)| placed(bes("hill", 64).offering(cap), job(1, 2));
    assert_eq!(capped(|offer| offer.max_cores = Some(Cores(8))), (4, "no cores free".into()));
    assert_eq!(capped(|offer| offer.max_jobs = Some(3)), (3, "at its cap of 3 jobs".into()));
    assert_eq!(capped(|offer| offer.link_max_jobs = Some(1)), (1, "at this queue's cap of 1 job".into()));
    assert_eq!(
        capped(|offer| offer.link_max_cores = Some(Cores(5))),
        (2, "no room under this queue's cap of 5 cores".into())
    );
}

#[test]
fn a_link_cap_counts_its_own_queue_and_a_bes_cap_counts_all() {
    let hill = bes("hill", 64).offering(|offer| (offer.link_max_jobs, offer.max_jobs) = (Some(2), Some(5)));
    let jobs = [job(1, 1).queued_in("high"), job(2, 1), job(3, 1).queued_in("low")].map(|job| job.times(9));
    let mut world = World::new(Policy::Balanced, [hill], jobs);
    world.run("hill", 1, 9, 9);
    assert_eq!(world.picks(), "1:hill 1:hill 2:hill 3:hill");
}

#[test]
fn an_attempt_holds_its_room_from_assignment_to_end() {
    let mut world = World::new(Policy::Balanced, [bes("hill", 4)], [job(1, 2)]);
    let live = world.run("hill", 3, 9, 9);
    world.occupancy.put(Live { running: false, ..live.clone() });
    assert_eq!((world.occupancy.held(&name("hill")), world.picks()), ((1, node(3, 0, 0)), "".into()));
    world.occupancy.remove(live.attempt);
    assert_eq!((world.occupancy.held(&name("hill")), world.picks()), ((0, node(0, 0, 0)), "1:hill".into()));
}

#[test]
fn a_cluster_that_is_never_idle_takes_a_few_jobs_into_its_own_queue() {
    for &policy in Policy::ALL {
        let world = World::new(policy, [bes("hill", 8).crowded(1, 2, 300)], [job(1, 1).times(9), job(2, 1)]);
        let waits: Vec<_> = world.plan().placements.iter().map(|made| made.wait).collect();
        assert_eq!(waits, [0, 300, 300].map(seconds), "{policy}");
        assert_eq!(world.reason(2), "busy with the site's own users");
    }
}

#[test]
fn only_attempts_with_no_room_to_run_use_up_the_sites_queue() {
    let mut world = World::new(Policy::Balanced, [bes("hill", 8).crowded(2, 2, 0)], [job(1, 1).times(9)]);
    for expected in ["1:hill 1:hill 1:hill", "1:hill 1:hill", "1:hill", ""] {
        let live = world.run("hill", 1, 9, 9);
        world.occupancy.put(Live { running: false, ..live });
        assert_eq!(world.picks(), expected);
    }
}

#[test]
fn the_sites_queue_is_no_way_round_capacity_or_caps() {
    assert_eq!(placed(bes("hill", 2).crowded(2, 5, 0), job(1, 1)).0, 2);
    assert_eq!(placed(bes("hill", 3).crowded(0, 5, 0), job(1, 1)).0, 3);
    let capped = bes("hill", 8).crowded(0, 5, 0).offering(|offer| offer.link_max_jobs = Some(1));
    assert_eq!(placed(capped, job(1, 1)).0, 1);
}

#[test]
fn a_closed_bes_takes_nothing() {
    let mut hill = bes("hill", 4);
    hill.snapshot.as_mut().unwrap().closed = Some("draining".into());
    assert_eq!(placed(hill, job(1, 1)), (0, "closed to new jobs: draining".into()));
}

#[test]
fn the_plan_wakes_when_a_rest_ends() {
    let rested = Timestamp::from_seconds(30);
    let mut world = World::new(Policy::Balanced, [Bes { resting_until: Some(rested), ..bes("hill", 4) }], []);
    assert_eq!(world.plan().wake_at, None);
    world.backlog.put(job(1, 1));
    assert_eq!((world.picks(), world.plan().wake_at), ("".into(), Some(rested)));
    world.now = rested;
    assert_eq!((world.picks(), world.plan().wake_at), ("1:hill".into(), None));
}
