//! One model over RICC's whole trace, and over a tenth of it. See docs/performance.md.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gridcoop_simulator::{Extras, Model, Scenario};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const ROUNDS: usize = 3;
const PARTS: usize = 10;

fn cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// CPU seconds to read these rows and replay them. Any model but the baseline also replays that, for its net value.
fn measure(rows: &[&str], settings: &str) -> f64 {
    let scenario = format!(
        "{settings}\nseeds = 1\nbes = [{{ name = 'ricc', institution = 'riken', cores = 8192 }}]\n\
         trace = [{{ institution = 'riken', file = 'rows' }}]"
    );
    let (trace, before) = (rows.join("\n"), cpu_seconds());
    let open = |file: &Path, _| Ok(if file.ends_with("rows") { &trace } else { &scenario }.clone().into_bytes());
    let results = Scenario::read(Path::new("scenario"), &open).unwrap().simulate(Extras::default(), &|| ());
    assert!(results.mix.models.values().all(|outcome| outcome.figures.jobs_run == results.traces[0].jobs));
    cpu_seconds() - before
}

fn main() {
    let corpus = PathBuf::from(env::var_os("COOP_CORPUS").expect("COOP_CORPUS names the folder that holds traces/"));
    let mut text = String::new();
    let file = fs::File::open(corpus.join("traces/RICC-2010-2.swf.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    let rows: Vec<_> = text.lines().filter(|line| !line.starts_with(';') && !line.trim().is_empty()).collect();

    println!(
        "| Model | Policy, backfill | {} rows | × the mean tenth | × the first tenth |\n|---|---|---|---|---|",
        rows.len()
    );
    for (model, policy, backfill) in [
        (Model::Baseline, "cheapest", "skip"),
        (Model::Baseline, "balanced", "easy"),
        (Model::Coop, "balanced", "easy"),
    ] {
        let settings = format!("models = ['{model}']\npolicy = '{policy}'\nbackfill = '{backfill}'");
        let round = |_| {
            // The load changes over the months, so no one tenth stands for the trace.
            let parts: Vec<_> = rows.chunks(rows.len().div_ceil(PARTS)).map(|part| measure(part, &settings)).collect();
            let whole = measure(&rows, &settings);
            [whole, whole * PARTS as f64 / parts.iter().sum::<f64>(), whole / parts[0]]
        };
        let mut rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [whole, to_mean, to_first] = [0, 1, 2].map(|figure| {
            rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            rounds[ROUNDS / 2][figure]
        });
        println!("| `{model}` | `{policy}`, `{backfill}` | {whole:.1} s | {to_mean:.1} | {to_first:.1} |");
    }
}
