use gridcoop_model::Policy;

use super::world::{World, bes, id, job, seconds};
use crate::{Start, Waiting, expected_start};

/// Two of eight cores are free, and the others for certain in 100 s.
fn world(jobs: impl IntoIterator<Item = Waiting>) -> World {
    let mut world = World::new(Policy::Balanced, [bes("hill", 8)], jobs).easy();
    world.run("hill", 6, 50, 100);
    world
}

#[test]
fn only_what_ends_in_time_or_fits_beside_it_passes_the_oldest_blocked_job() {
    for queue in ["regular", "low"] {
        let passing = |wide, limit| world([job(1, wide), job(2, 2).lasting(limit).queued_in(queue)]).picks();
        assert_eq!([passing(8, 100), passing(8, 101), passing(6, 101)], ["2:hill", "", "2:hill"]);
    }
    let world = world([job(1, 8), job(2, 1)]);
    let held = "It waits for hill (only 2 cores free), where the room that comes free is held for it.";
    assert_eq!((world.why(1).summary(), world.reason(2)), (held.into(), "its room is kept for jobs ahead".into()));
}

#[test]
fn room_is_held_for_one_job_of_a_queue() {
    assert_eq!(world([job(1, 3), job(2, 8), job(3, 2).lasting(9000)]).picks(), "3:hill");
}

#[test]
fn a_job_that_nothing_can_run_holds_no_room() {
    assert_eq!(world([job(1, 9), job(2, 8), job(3, 2), job(4, 1).lasting(60)]).picks(), "4:hill");
}

#[test]
fn a_wide_job_gets_its_turn_in_the_queue_of_a_cluster_that_is_never_idle() {
    let mut world = World::new(Policy::Balanced, [bes("hill", 8).crowded(6, 1, 0)], [job(1, 8), job(2, 1)]).easy();
    let live = world.run("hill", 2, 50, 100);
    assert_eq!(world.picks(), "");
    world.occupancy.remove(live.attempt);
    assert_eq!(world.picks(), "1:hill");
}

#[test]
fn the_expected_start_counts_the_blocked_jobs_ahead() {
    let start = |world: &World, job| expected_start(&world.round(), id(job));
    let after = |wait, at_least| Some(Start { wait: seconds(wait), at_least });
    let short = world([job(1, 8).lasting(60).times(3), job(2, 8), job(3, 1).lasting(60), job(4, 9)]);
    assert_eq!(
        [1, 2, 3, 4].map(|job| start(&short, job)),
        [after(100, false), after(280, false), after(0, false), None]
    );
    let long = world([job(1, 8).lasting(1).times(1_000_000), job(2, 8)]);
    assert_eq!(start(&long, 2), after(100 + 256, true));
}

#[test]
fn hundreds_of_attempts_are_foreseen_alike_in_blocks_and_one_by_one() {
    for seed in 0..40 {
        // Under a link's cap, which here never binds, a forecast visits every attempt.
        let outcome = |cap| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut waiting = |number| {
                let widest = if number % 3 == 0 { 500 } else { 12 };
                job(number, random.u32(1..widest)).lasting(random.u64(1..3000))
            };
            let hill = bes("hill", 630).offering(|offer| offer.link_max_jobs = cap);
            let mut world = World::new(Policy::Balanced, [hill], (0..30).map(&mut waiting)).easy();
            let live: Vec<_> = (0..400).map(|_| world.run("hill", 2, 0, random.i64(-20..200) * 10)).collect();
            live.iter().step_by(4).for_each(|live| world.occupancy.remove(live.attempt));
            (world.picks(), (0..30).map(|job| expected_start(&world.round(), id(job))).collect::<Vec<_>>())
        };
        assert_eq!(outcome(None), outcome(Some(u32::MAX)), "seed {seed}");
    }
}

#[test]
fn on_a_full_bes_room_is_held_for_the_first_job_alone_and_each_starts_after_those_ahead() {
    let jobs = [job(1, 8).lasting(60), job(2, 8).lasting(60), job(3, 8).queued_in("low")];
    let mut world = world(jobs);
    world.run("hill", 2, 50, 100);
    assert_eq!([1, 2].map(|job| world.why(job).summary().contains("held for it")), [true, false]);
    let waits = [1, 2, 3].map(|job| expected_start(&world.round(), id(job)).unwrap().wait);
    assert_eq!(waits, [100, 160, 220].map(seconds));
}
