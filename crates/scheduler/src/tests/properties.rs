//! Random co-operatives, run round by round and checked against sums made afresh from plain lists.

use std::collections::BTreeMap;

use fastrand::Rng;
use gridcoop_model::{Bytes, Cores, Footprint, Name, Policy};

use super::world::{World, bes, job, node, seconds};
use crate::{Bes, Live, Placement, Waiting, WaitingId};

const QUEUES: [&str; 3] = ["high", "regular", "low"];

/// The state just after a round's placements.
struct Books {
    world: World,
    waiting: BTreeMap<WaitingId, Waiting>,
    live: Vec<Live>,
}

fn random_bes(rng: &mut Rng, called: &str) -> Bes {
    let (nodes, cores) = (rng.u32(1..4), rng.u32(2..7));
    let mut bes = bes(called, 0).of_nodes(&[(nodes, node(cores, 8, rng.u32(0..2)))]).costing(rng.u32(1..3));
    if rng.bool() {
        bes = bes.crowded(rng.u32(0..=nodes * cores), rng.u32(0..3), rng.u64(0..200));
    }
    let (max_jobs, max_cores) = (rng.bool().then(|| rng.u32(2..9)), rng.bool().then(|| Cores(rng.u32(3..12))));
    for offer in bes.offers.values_mut() {
        (offer.max_jobs, offer.max_cores) = (max_jobs, max_cores);
        offer.link_max_jobs = rng.bool().then(|| rng.u32(1..5));
        offer.link_max_cores = rng.bool().then(|| Cores(rng.u32(2..9)));
    }
    bes
}

fn random_job(rng: &mut Rng, number: u64, inputs: bool) -> Waiting {
    let waiting = job(number, rng.u32(1..4)).queued_in(QUEUES[rng.usize(..3)]).times(rng.u32(1..4));
    let waiting = waiting.lasting(rng.u64(1..3) * 30).megabits(if inputs { rng.u64(0..3) * 500 } else { 0 });
    waiting.asking(|asked| match rng.u8(..6) {
        0 => asked.gpus = Some(1),
        1 => asked.memory = Some(Bytes(5 * Bytes::GIB)),
        _ => {}
    })
}

/// Calls `check` after every round of many seeded runs.
fn after_each_round(inputs: bool, check: impl Fn(&Books, &[Placement], u64)) {
    let mut total = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new(Policy::Balanced, [], []);
        for called in ["dale", "hill", "vale"] {
            world.fleet.put(random_bes(rng, called));
            world = world.linked(called, [1, 20, 1000][rng.usize(..3)]);
        }
        world.queues.iter_mut().for_each(|queue| queue.policy = Policy::ALL[rng.usize(..Policy::ALL.len())]);
        world.limit = if rng.bool() { 1000 } else { rng.usize(1..4) };
        let mut books = Books { world, waiting: BTreeMap::new(), live: Vec::new() };
        for round in 0..12 {
            for number in 0..rng.u64(0..4) {
                books.put(Waiting { since: books.world.now, ..random_job(rng, round * 10 + number, inputs) });
            }
            let plan = books.world.plan();
            assert!(plan.wake_at.is_none_or(|wake| wake >= books.world.now), "seed {seed}");
            plan.placements.iter().for_each(|made| books.start(made));
            check(&books, &plan.placements, seed);
            total += plan.placements.len();

            let now = books.world.now + seconds(rng.u64(1..40));
            books.world.now = now;
            let ended = books.live.extract_if(.., |live| live.expected_end <= now && rng.u8(..4) > 0);
            ended.for_each(|live| books.world.occupancy.remove(live.attempt));
        }
    }
    assert!(total > 2000, "only {total} placements were checked");
}

impl Books {
    fn put(&mut self, waiting: Waiting) {
        self.world.backlog.put(waiting.clone());
        self.waiting.insert(waiting.id, waiting);
    }

    fn start(&mut self, made: &Placement) {
        let waiting = self.waiting[&made.id].clone();
        let end = self.world.now + made.wait + made.transfer + made.run;
        let live = Live {
            attempt: self.world.next_attempt(),
            bes: made.bes.clone(),
            queue: made.queue.clone(),
            footprint: waiting.shape.resources.footprint(),
            user: waiting.shape.owner.user.clone(),
            since: self.world.now,
            preemptible: made.queue.as_str() == "low",
            leaving: false,
            running: false,
            expected_end: end,
            latest_end: end + seconds(10),
        };
        self.world.occupancy.put(live.clone());
        self.live.push(live);
        self.put(Waiting { count: waiting.count.checked_sub(1).expect("a member was placed twice"), ..waiting });
    }

    fn still_waiting(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.values().filter(|waiting| waiting.count > 0)
    }
}

fn on<'a>(live: &'a [Live], bes: &'a Bes) -> impl Iterator<Item = &'a Live> + Clone {
    live.iter().filter(|live| live.bes == bes.name)
}

fn sum(footprints: impl Iterator<Item = Footprint>) -> (u32, Footprint) {
    footprints.fold(Default::default(), |(jobs, all), one| (jobs + 1, all.plus(one)))
}

/// Whether `live`, and perhaps one more job, keep within a BES's capacity and caps.
fn within_caps(live: &[Live], bes: &Bes, queue: &Name, more: Option<Footprint>) -> bool {
    let offer = &bes.offers[queue];
    let all = sum(on(live, bes).map(|live| live.footprint).chain(more));
    let link = sum(on(live, bes).filter(|live| live.queue == *queue).map(|live| live.footprint).chain(more));
    all.1.fits_in(offer.capacity())
        && offer.max_jobs.is_none_or(|max| all.0 <= max)
        && offer.link_max_jobs.is_none_or(|max| link.0 <= max)
        && offer.link_max_cores.is_none_or(|max| link.1.cores <= max)
}

fn could_start(waiting: &Waiting, live: &[Live], bes: &Bes) -> bool {
    let need = waiting.shape.resources.footprint();
    let held = sum(on(live, bes).map(|live| live.footprint)).1;
    need.fits_in(bes.offers[&waiting.queue].nodes[0].size)
        && held.plus(need).fits_in(bes.snapshot.as_ref().unwrap().usable)
        && within_caps(live, bes, &waiting.queue, Some(need))
}

#[test]
fn no_bes_or_link_goes_over_capacity() {
    after_each_round(true, |books, _, seed| {
        for bes in books.world.fleet.iter() {
            let footprints = on(&books.live, bes).map(|live| live.footprint);
            assert_eq!(books.world.occupancy.held(&bes.name), sum(footprints.clone()), "seed {seed}");
            for (queue, offer) in &bes.offers {
                assert!(within_caps(&books.live, bes, queue, None), "seed {seed}");
                // Without the largest few, which may be in the site's queue, the rest fit in what is usable.
                let mut cores: Vec<_> = footprints.clone().map(|footprint| footprint.cores.0).collect();
                cores.sort_unstable();
                let rest: u32 = cores.iter().rev().skip(offer.max_queued as usize).sum();
                assert!(rest <= bes.snapshot.as_ref().unwrap().usable.cores.0, "seed {seed}");
            }
        }
    });
}

#[test]
fn no_lower_queue_takes_what_a_waiting_higher_job_could_use() {
    after_each_round(true, |books, placements, seed| {
        let rank = |queue: &Name| QUEUES.iter().position(|known| *known == queue.as_str());
        for waiting in books.still_waiting() {
            let by_lower = placements.iter().filter(|made| rank(&made.queue) > rank(&waiting.queue)).count();
            let before_lower = &books.live[..books.live.len() - by_lower];
            // Room that a still higher job has a claim on is not this job's to use.
            let claimed = |bes| {
                let mut higher = books.still_waiting().filter(|other| rank(&other.queue) < rank(&waiting.queue));
                higher.any(|job| within_caps(before_lower, bes, &job.queue, Some(job.shape.resources.footprint())))
            };
            for bes in books.world.fleet.iter().filter(|bes| could_start(waiting, before_lower, bes) && !claimed(bes)) {
                assert!(could_start(waiting, &books.live, bes), "seed {seed}: {:?} lost {}", waiting.id, bes.name);
            }
        }
    });
}

#[test]
fn jobs_of_one_shape_start_first_come_first_served() {
    // An older job may choose to wait for a busy BES, but without inputs only rather than enter a site's queue.
    after_each_round(false, |books, placements, seed| {
        for (made, passed) in placements.iter().flat_map(|made| books.still_waiting().map(move |left| (made, left))) {
            let alike = passed.queue == made.queue && passed.shape == books.waiting[&made.id].shape;
            assert!(!alike || made.id <= passed.id || !made.wait.is_zero(), "seed {seed}");
        }
        assert!(placements.windows(2).all(|two| two[0].queue != two[1].queue || two[0].id <= two[1].id), "seed {seed}");
    });
}

#[test]
fn without_inputs_no_job_waits_beside_room() {
    after_each_round(false, |books, _, seed| {
        let sites_queue = books.world.fleet.iter().any(|bes| bes.offers.values().any(|offer| offer.max_queued > 0));
        if books.world.limit == 1000 && !sites_queue {
            let idle = |waiting| books.world.fleet.iter().any(|bes| could_start(waiting, &books.live, bes));
            assert!(!books.still_waiting().any(idle), "seed {seed}");
        }
    });
}
