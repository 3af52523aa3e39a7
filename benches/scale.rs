//! Large sweeps and large files. See docs/performance.md.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;

use std::fs::{self, File};
use std::time::Instant;

use gridcoop_model::Bytes;
use gridcoop_runner::processes::size_in;
use nix::sys::resource::{UsageWho, getrusage};

use crate::harness::{Coop, column, local_bes, rows};

const GB: u64 = 1_000_000_000;
const SAMPLES: usize = 21;
const SHARERS: u32 = 500;

fn sweep(members: u32) -> String {
    format!(
        "<JobDefinition xmlns='http://schemas.ggf.org/jsdl/2005/11/jsdl' xmlns:p='http://schemas.ggf.org/jsdl/2005/11/jsdl-posix'
           xmlns:s='http://schemas.ogf.org/jsdl/2009/03/sweep' xmlns:f='http://schemas.ogf.org/jsdl/2009/03/sweep/functions'>
         <JobDescription><Application><p:POSIXApplication>
           <p:Executable>echo</p:Executable><p:Argument>N</p:Argument>
         </p:POSIXApplication></Application></JobDescription>
         <s:Sweep><s:Assignment><s:DocumentNode>
           <s:NamespaceBinding ns='http://schemas.ggf.org/jsdl/2005/11/jsdl-posix' prefix='p'/><s:Match>//p:Argument[1]</s:Match>
         </s:DocumentNode><f:LoopInteger start='1' end='{members}'/></s:Assignment></s:Sweep></JobDefinition>"
    )
}

/// Jobs are held, so that only their acceptance is timed.
fn accept_a_million(coop: &Coop) {
    coop.write("sweep.jsdl", sweep(1_000_000));
    let time = |job: &[&str]| {
        let start = Instant::now();
        assert!(coop.command(&["submit", "--hold"]).args(job).output().unwrap().status.success());
        start.elapsed().as_secs_f64() * 1000.0
    };
    let (mut one, mut many): (Vec<_>, Vec<_>) =
        (0..SAMPLES).map(|_| (time(&["--", "true"]), time(&["sweep.jsdl"]))).unzip();
    let [one, many] =
        [&mut one, &mut many].map(|samples| *samples.select_nth_unstable_by(SAMPLES / 2, f64::total_cmp).1);
    println!("A million members are accepted in {many:.1} ms, and one job in {one:.1} ms: {:.2}×", many / one);
}

fn proc_file(pid: i32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap()
}

fn input(coop: &Coop, name: &str, size: u64) {
    File::create(coop.cwd.join(name)).and_then(|file| file.set_len(size)).unwrap();
}

/// With no deadline, unlike the harness's commands.
fn wait(coop: &Coop, arguments: &[&str]) {
    assert!(coop.command(arguments).status().unwrap().success());
}

fn stage_ten_gigabytes(coop: &Coop) {
    input(coop, "large", 10 * GB);
    let start = Instant::now();
    wait(coop, &["run", "--input", "large", "--", "sh", "-c", &format!("[ $(stat -c %s large) = {} ]", 10 * GB)]);
    let client = Bytes(getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as u64 * 1024);
    let services =
        coop.pids().into_iter().map(|(name, pid)| (size_in(&proc_file(pid, "status"), "VmHWM").unwrap(), name));
    let (peak, name) = services.chain([(client, "the client".into())]).max().unwrap();
    println!(
        "10 GB are staged in {:.0} s; the largest process, {name}, peaks at {peak}",
        start.elapsed().as_secs_f64()
    );
}

fn share_a_gigabyte(coop: &Coop) {
    input(coop, "shared", GB);
    let (range, store) = (format!("1-{SHARERS}"), coop.pid("store"));
    let job = coop.submit(&["--hold", "--array", &range, "--input", "shared", "--", "test", "-s", "shared"]);
    let read =
        || proc_file(store, "io").lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<f64>().ok()).unwrap();
    let (before, start) = (read(), Instant::now());
    coop.stdout(&["release", &job]);
    wait(coop, &["wait", &job]);
    let (copies, seconds) = ((read() - before) / GB as f64, start.elapsed().as_secs_f64());
    let beses = column(&rows(coop, &["ledger", "usage", "--job", &job]), "bes").len();
    println!("{SHARERS} jobs on {beses} BESes share 1 GB in {seconds:.0} s; the store reads it {copies:.2} times");
}

fn main() {
    let beses = local_bes("hill", "north", 1) + &local_bes("lake", "south", 1);
    for measure in [accept_a_million, stage_ten_gigabytes, share_a_gigabyte] {
        measure(&Coop::up(&beses));
    }
}
