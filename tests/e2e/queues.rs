//! The three gridqueues, as separate processes that share one BES.

use nix::sys::signal::Signal;

use crate::harness::{Coop, assert_has, bill, eventually, hold_until, local_bes};

#[test]
fn a_free_core_goes_to_the_queues_in_rank_order_whatever_the_order_of_submission() {
    let coop = Coop::up(&local_bes("hill", "north", 1));
    let blocker = coop.submit(&["--", "sh", "-c", &hold_until(&coop, "go")]);
    coop.await_state(&blocker, "running");
    let note = |queue| {
        let script = format!("echo {queue} >>'{}/order'", coop.cwd.display());
        coop.submit(&["--queue", queue, "--array", "1-2", "--", "sh", "-c", &script])
    };
    let [low, regular, high] = ["low", "regular", "high"].map(note);
    assert_has(&coop.stdout(&["why", &low]), "hill");

    coop.write("go", "");
    coop.stdout(&["wait", &low, &regular, &high]);
    assert_eq!(coop.read("order"), "high\nhigh\nregular\nregular\nlow\nlow\n");
}

#[test]
fn a_job_after_others_in_another_queue_gets_their_files_and_follows_their_fate() {
    let coop = Coop::up(&local_bes("hill", "north", 4));
    let script = format!(
        "echo $COOP_TASK_ID >part$COOP_TASK_ID; [ $COOP_TASK_ID = 1 ] || [ -e '{}/mended' ]",
        coop.cwd.display()
    );
    let parts = coop.submit(&[
        "--queue",
        "low",
        "--hold",
        "--array",
        "1-2",
        "--output",
        "part{task}",
        "--",
        "sh",
        "-c",
        &script,
    ]);
    coop.write("part1", "stale");
    let sum = coop.submit(&[
        "--queue", "high", "--after", &parts, "--input", "part1", "--input", "*2", "--", "cat", "part1", "part2",
    ]);
    assert_eq!(coop.status(&parts)["counts"]["held"], 2);
    assert_has(&coop.stdout(&["why", &sum]), "have succeeded");
    assert_has(&coop.run(&["clean", &parts]).fails(1), "still needs its files");
    assert_has(&coop.run(&["submit", "--after", "99", "--", "true"]).fails(2), "99");

    coop.stdout(&["release", &parts]);
    coop.await_state(&sum, "cancelled");
    assert_has(&coop.stdout(&["why", &sum]), "which failed");
    coop.write("mended", "");
    assert_eq!(coop.json(&["restart", "--failed", &parts])[0]["restarted"], 1);
    coop.stdout(&["restart", "--failed", &sum]);
    coop.kill("gridqueue-high");
    assert_eq!(coop.stdout(&["logs", "-f", &sum]), "1\n2\n");

    assert_eq!(coop.await_state(&parts, "succeeded")["attempts"], 3);
    coop.stdout(&["clean", &parts, &sum]);
    assert!(coop.json(&["status"]).as_array().unwrap().is_empty());
    assert_eq!(bill(&coop, 4).len(), 4);
}

#[test]
fn a_job_on_a_bes_that_stays_away_runs_elsewhere_and_is_charged_once() {
    let beses = local_bes("hill", "north", 1) + &local_bes("lake", "south", 1);
    let coop = Coop::up(&format!("{beses}[gridqueue]\nlost_after = '2s'"));
    let script = format!("[ $COOP_BES = lake ] || {}; echo $COOP_BES", hold_until(&coop, "go"));
    let job = coop.submit(&["--", "sh", "-c", &script]);
    assert_eq!(coop.await_state(&job, "running")["bes"], "hill");

    coop.signal("bes-hill", Signal::SIGSTOP);
    let status = coop.await_state(&job, "succeeded");
    assert_eq!((status["bes"].as_str(), status["attempts"].as_u64()), (Some("lake"), Some(2)));
    coop.write("go", "");
    coop.signal("bes-hill", Signal::SIGCONT);

    eventually("the first attempt has ended", || coop.log("bes-hill").contains("\"ended\""));
    let later = coop.submit(&["--bes", "hill", "--", "true"]);
    coop.stdout(&["wait", &later]);
    let charged = |row: &&serde_json::Value| row["job"].as_u64() == job.parse().ok();
    assert_eq!(bill(&coop, 2).iter().filter(charged).map(|row| &row["bes"]).collect::<Vec<_>>(), ["lake"]);
    assert_eq!(coop.stdout(&["logs", &job]), "lake\n");
}
