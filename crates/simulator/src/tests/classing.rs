use super::*;
use crate::Class;

/// How many jobs are high, regular and low.
fn counts(settings: &str, trace: &str, share: f64) -> [usize; 3] {
    let classes = read(&(bes("hill", "north", 64) + TRACE + settings), trace).unwrap().classes(share, 0);
    Class::ALL.map(|class| classes.iter().filter(|it| **it == class).count())
}

#[test]
fn an_array_is_low_with_more_than_16_jobs_and_640_cores_within_120_seconds() {
    let low = |jobs: i64, cores, span: i64, users: u32| {
        let row = |at: i64| swf(at * span / (jobs - 1), 5, cores, at as u32 % users, 1);
        counts("", &(0..jobs).map(row).collect::<String>(), 0.01)[2]
    };
    assert_eq!(low(17, 38, 120, 1), 17);
    assert_eq!([low(16, 64, 0, 1), low(20, 32, 0, 1), low(17, 38, 121, 1), low(18, 64, 0, 2)], [0; 4]);
}

#[test]
fn debug_jobs_are_high_and_others_are_added_up_to_the_share() {
    let trace: String = (0..100).map(|at| swf(at * 200, 5, 1, 1, if at < 15 { 2 } else { 1 })).collect();
    let high = |share| counts("high_queues = [2]", &trace, share)[0];
    assert_eq!([0.0, 0.1, 0.2, 0.4].map(high), [0, 15, 20, 40]);

    let scenario = read(&(bes("hill", "north", 1) + TRACE + &job("low", 0, 1, 1)), &trace).unwrap();
    assert_eq!(scenario.classes(0.2, 3), scenario.classes(0.2, 3));
    assert_ne!(scenario.classes(0.2, 3), scenario.classes(0.2, 4));
    assert_eq!([0.0, 1.0].map(|share| scenario.classes(share, 0)[100]), [Class::Low; 2]);
}

#[test]
fn with_one_queue_only_debug_jobs_go_first() {
    let trace = swf(0, 10, 1, 1, 1) + &swf(1, 10, 1, 1, 1) + &swf(3, 10, 1, 1, 2);
    let scenario = bes("hill", "north", 1) + TRACE + "high_queues = ['2']\n" + &job("high", 2, 1, 10);
    assert_eq!(simulate(&scenario, &trace).starts(Model::Baseline), "hill@0 hill@20 hill@10 hill@30");
}

#[test]
fn the_sweep_gives_what_each_share_gives_alone_and_seeds_are_averaged() {
    let trace: String = (0..60).map(|at| swf(at * 100, 200 + at * 37 % 400, 1 + at % 2, 1, 1)).collect();
    let scenario =
        |settings: &str| format!("{settings}\n{}{}{TRACE}", bes("hill", "north", 2), bes("lake", "south", 2));
    let swept = read(&scenario(""), &trace).unwrap().simulate(Extras { sweep: true, ..Extras::default() }, &|| ());
    assert_eq!(swept.sweep.iter().map(|mix| mix.high_share).collect::<Vec<_>>(), [0.1, 0.2, 0.3, 0.4]);
    let alone = read(&scenario("high_share = 0.3"), &trace).unwrap();
    assert_eq!(swept.sweep[2], alone.simulate(Extras::default(), &|| ()).mix);

    let all: Vec<_> = (0..60).collect();
    let wait = |seed| {
        let runs = Model::Coop.run(&alone, &all, &alone.classes(0.3, seed));
        runs.iter().zip(&alone.jobs).map(|(run, job)| run.unwrap().start.since(job.submit).as_secs()).sum::<u64>()
    };
    assert_ne!(wait(0), wait(1));
    let mean = (0..5).map(wait).sum::<u64>() as f64 / 300.0;
    assert!((swept.sweep[2].models[&Model::Coop].figures.mean_wait - mean).abs() < 1e-6);
}
