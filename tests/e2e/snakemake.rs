//! Real Snakemake, with the profile that `coop profile snakemake` writes.

use std::process::Command;

use crate::harness::{Coop, Run, assert_has, hold_until, local_bes, repository, skip};

#[test]
fn snakemake_runs_the_example_and_its_calls_outlast_an_outage() {
    let snakemake = Some(repository("target/snakemake/bin/snakemake")).filter(|program| program.exists());
    let Some(snakemake) = snakemake.or_else(|| skip("Snakemake is not installed; scripts/test installs it")) else {
        return;
    };
    let mut coop = Coop::stopped();
    coop.start(Some(&format!("{}shared = ['{}']\n", local_bes("hill", "north", 4), coop.cwd.display())));
    Run::of(Command::new("cp").arg("-R").arg(repository("examples/snakemake/.")).arg(&coop.cwd), "").ok();
    coop.stdout(&["profile", "snakemake", "my profile"]);
    let program = |path| {
        let mut command = Command::new(path);
        command.current_dir(&coop.cwd).env("COOP_HOME", &coop.home).env("XDG_CACHE_HOME", coop.cwd.join("cache"));
        command
    };

    Run::of(program(snakemake).args(["--profile", "my profile", "--seconds-between-status-checks", "1"]), "").ok();
    assert_eq!(coop.read("results/gc.tsv"), "pond\t40\t0.25\nspring\t40\t0.75\n");
    assert_eq!(coop.json(&["status"]).as_array().unwrap().len(), 3);
    let first = coop.stdout(&["status", "1"]);
    ["count_bases", "2 cores", "600 MiB", "5m"].iter().for_each(|part| assert_has(&first, part));

    let status = |job: &str| coop.stdout(&["profile", "snakemake-status", job]);
    let job = coop.submit(&["--", "sh", "-c", &hold_until(&coop, "never")]);
    assert_eq!(status(&job), "running\n");
    Run::of(program(coop.cwd.join("my profile/coop-cancel")).arg(&job), "").ok();
    coop.await_state(&job, "cancelled");
    assert_eq!([status("1"), status(&job), status("999")], ["success\n", "failed\n", "failed\n"]);
    coop.down().ok();
    assert_eq!(status("1"), "running\n");

    coop.write("my profile/config.yaml", "jobs: 1\n");
    assert_has(&coop.run(&["profile", "snakemake", "my profile"]).fails(2), "differs");
}
