//! The SETSA paper's eight tasks on three one-core workers, replayed event by event.

use gridcoop_model::{Policy, Timestamp};

use super::world::{World, bes, job, name};
use crate::Live;

/// Megabits and seconds.
const TASKS: [(u64, u64); 8] =
    [(200, 7), (800, 15), (100, 2), (1200, 19), (1500, 25), (1800, 35), (500, 14), (700, 18)];

/// Each task's worker, and the makespan.
fn replay(links: [u64; 3]) -> (String, Timestamp) {
    let workers = ["1", "2", "3"];
    let tasks = (0..).zip(TASKS).map(|(number, (megabits, run))| job(number, 1).megabits(megabits).lasting(run));
    let world = World::new(Policy::Setsa, workers.map(|worker| bes(worker, 1)), tasks);
    let mut world = workers.into_iter().zip(links).fold(world, |world, (worker, link)| world.linked(worker, link));
    let (mut picks, mut running) = (vec![String::new(); TASKS.len()], Vec::new());
    loop {
        for made in world.plan().placements {
            let (attempt, end) = (world.next_attempt(), world.now + made.transfer + made.run);
            picks[made.id.job.0 as usize] = made.bes.to_string();
            running.push((end, attempt));
            world.backlog.remove(made.id);
            world.occupancy.put(Live {
                attempt,
                bes: made.bes,
                queue: made.queue,
                footprint: job(0, 1).shape.resources.footprint(),
                user: name("ada"),
                since: world.now,
                preemptible: false,
                leaving: false,
                running: true,
                expected_end: end,
                latest_end: end,
            });
        }
        let Some(&(now, _)) = running.iter().min() else { return (picks.join(" "), world.now) };
        world.now = now;
        running.extract_if(.., |(end, _)| *end == now).for_each(|(_, attempt)| world.occupancy.remove(attempt));
    }
}

#[test]
fn setsa_on_similar_links_takes_102_seconds() {
    assert_eq!(replay([40, 50, 60]), ("3 2 1 3 1 2 3 3".into(), Timestamp::from_seconds(102)));
}

#[test]
fn setsa_on_unequal_links_takes_132_seconds() {
    assert_eq!(replay([5, 100, 20]), ("2 2 3 2 2 3 1 2".into(), Timestamp::from_seconds(132)));
}
