//! The demo and the examples do what they say.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::processes_naming;
use crate::harness::{Coop, Run, Slurm, User, bill, binary, column, eventually, repository, skip};

/// A command whose temporary files go in a folder of the user's.
fn demo(user: &User, arguments: &[&str]) -> Command {
    fs::create_dir(user.cwd.join("tmp")).unwrap();
    let mut command = user.command(arguments);
    command.env("TMPDIR", user.cwd.join("tmp"));
    command
}

#[track_caller]
fn assert_nothing_is_left(user: &User) {
    let temporary = user.cwd.join("tmp");
    eventually("the demo's processes have gone", || processes_naming(&temporary).is_empty());
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
    assert!(!user.home.exists());
}

#[test]
fn the_demo_uses_three_campuses_and_three_queues_shows_a_bill_and_leaves_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let user = User::signed_out(scratch.path());
    let run = Run::of(&mut demo(&user, &["demo", "--json"]), "");
    for part in ["Hello from the co-operative", "5 cores", "168 primes", "$ coop why", "$ coop ledger balance"] {
        assert!(run.stderr.contains(part), "{part:?} is not in {}", run.stderr);
    }
    let books = run.json();
    let usage = books["usage"].as_array().unwrap();
    assert_eq!(Vec::from_iter(column(usage, "provider")), ["north", "south", "west"]);
    assert_eq!(Vec::from_iter(column(usage, "queue")), ["high", "low", "regular"]);
    assert_nothing_is_left(&user);
}

#[test]
fn an_interrupted_demo_leaves_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let user = User::signed_out(scratch.path());
    let said = File::create(user.cwd.join("said")).unwrap();
    let mut child = demo(&user, &["demo"]).stdout(said).stderr(Stdio::null()).spawn().unwrap();
    eventually("the array is under way", || user.read("said").contains("cleo$ coop wait"));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_nothing_is_left(&user);
}

fn vina() -> Option<()> {
    let is_installed = Path::new("/usr/share/doc/autodock-vina/test-data/conf.txt").exists();
    is_installed.then_some(()).or_else(|| skip("autodock-vina and its test data are not installed"))
}

#[test]
fn the_docking_sweep_runs_on_two_slurm_clusters_and_gives_the_poses_of_a_direct_run() {
    let Some(()) = vina() else { return };
    let Some(hill) = Slurm::up("hill", 2) else { return };
    let Some(lake) = Slurm::up("lake", 2) else { return };
    let coop = Coop::up(&(hill.bes("north") + &lake.bes("south")));

    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut sweep = Command::new(repository("examples/docking/run"));
    Run::of(sweep.current_dir(&coop.cwd).env("PATH", path).env("COOP_HOME", &coop.home), "").ok();
    assert_eq!(Vec::from_iter(column(&bill(&coop, 4), "bes")), ["hill", "lake"]);
    eventually("both clusters have recorded their jobs", || {
        !hill.completed().is_empty() && !lake.completed().is_empty()
    });

    for seed in ["1", "2", "3", "4"] {
        let mut direct = Command::new("vina");
        direct.args("--config conf.txt --cpu 1 --exhaustiveness 1 --max_evals 100000 --out direct.pdbqt".split(' '));
        Run::of(direct.args(["--seed", seed]).current_dir(&coop.cwd), "").ok();
        assert_eq!(coop.read(&format!("pose_{seed}.pdbqt")), coop.read("direct.pdbqt"), "seed {seed}");
    }
    assert_ne!(coop.read("pose_1.pdbqt"), coop.read("pose_2.pdbqt"));
}
