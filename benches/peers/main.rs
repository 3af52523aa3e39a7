//! Gridcoop beside plain Slurm, on the same machine in the same run. See docs/performance.md.

mod contestants;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use comfy_table::Table;

use crate::contestants::{Contestant, Gridcoop, PlainSlurm};
use crate::harness::{Coop, Slurm, local_bes};

const SLOTS: u32 = 16;
const ROUNDS: usize = 3;
const SUBMISSIONS: u32 = 200;
const SINGLE_JOBS: u32 = 9;
/// Slurm's defaults hold batch jobs back for seconds.
const TUNED: &str = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0";

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// One command after another, while every slot is taken so that nothing starts.
fn submissions_a_second(contestant: &dyn Contestant) -> f64 {
    contestant.fill();
    let took = seconds(|| (0..SUBMISSIONS).for_each(|_| contestant.submit()));
    contestant.clear();
    f64::from(SUBMISSIONS) / took
}

fn jobs_a_second(contestant: &dyn Contestant) -> f64 {
    let members = contestant.array_size();
    f64::from(members) / seconds(|| contestant.run_array(members))
}

fn one_job_milliseconds(contestant: &dyn Contestant) -> f64 {
    let sample = |n| {
        // Slurm schedules on a one-second beat, so samples are spread over it.
        std::thread::sleep(Duration::from_secs(1) * n / SINGLE_JOBS);
        1000.0 * seconds(|| contestant.run_one())
    };
    summary((0..SINGLE_JOBS).map(sample).collect())[1]
}

/// The least, the median and the most.
fn summary(mut samples: Vec<f64>) -> [f64; 3] {
    samples.sort_by(f64::total_cmp);
    [samples[0], samples[samples.len() / 2], samples[samples.len() - 1]]
}

fn main() -> ExitCode {
    let Some(slurm) = Slurm::up_with("cluster", SLOTS, &[("EXTRA", TUNED)]) else { return ExitCode::FAILURE };
    let coop = Coop::up(&(local_bes("local", "north", SLOTS) + &slurm.bes("south")));
    let contestants: [(&str, &dyn Contestant); 3] = [
        ("Slurm alone", &PlainSlurm(&slurm)),
        ("Gridcoop, local BES", &Gridcoop::new(&coop, "local", 2000)),
        ("Gridcoop over Slurm", &Gridcoop::new(&coop, "cluster", PlainSlurm::ARRAY_SIZE)),
    ];
    type Measure = fn(&dyn Contestant) -> f64;
    let measures: [(&str, Measure); 3] =
        [("submissions/s", submissions_a_second), ("jobs/s", jobs_a_second), ("one job, ms", one_job_milliseconds)];

    let mut table = Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN).set_header([
        "Measure",
        "System",
        "Median",
        "× Slurm alone (range)",
    ]);
    for (what, measure) in measures {
        eprintln!("Measuring {what}");
        let rounds: Vec<_> = (0..ROUNDS).map(|_| contestants.map(|(_, contestant)| measure(contestant))).collect();
        for (which, (name, _)) in contestants.iter().enumerate() {
            let [_, median, _] = summary(rounds.iter().map(|round| round[which]).collect());
            let [least, ratio, most] = summary(rounds.iter().map(|round| round[which] / round[0]).collect());
            let ratio = if which == 0 { String::new() } else { format!("{ratio:.2} ({least:.2}–{most:.2})") };
            table.add_row([what, name, &format!("{median:.1}"), &ratio]);
        }
    }
    println!("{table}");
    ExitCode::SUCCESS
}
