//! What every backend must do alike.

use crate::harness::{Coop, assert_has, bill, eventually, hold_until, is_alive, local_bes};

/// One test for each backend runs every case, because a cluster takes long to start.
pub(crate) fn conforms(table: &str) {
    let coop = Coop::up(&format!("{table}[gridqueue]\ngrace = '1s'"));
    std::thread::scope(|cases| {
        cases.spawn(|| files_go_in_and_come_out(&coop));
        cases.spawn(|| failures_are_named(&coop));
        cases.spawn(|| hostile_words_stay_text(&coop));
        cases.spawn(|| the_time_limit_holds(&coop));
        cases.spawn(|| cancelling_ends_every_process(&coop));
    });
    a_job_outlives_its_bes(&coop);
}

#[test]
fn this_machine_conforms() {
    conforms(&local_bes("hill", "north", 8));
}

fn files_go_in_and_come_out(coop: &Coop) {
    coop.write("in/a.txt", "one\n");
    let script = "mkdir out; cat in/a.txt in/a.txt >out/b.txt; echo $COOP_CORES; echo aside >&2";
    let run = coop.run(&["run", "--cores", "2", "--input", "in", "--output", "out", "--", "sh", "-c", script]);
    assert_has(&run.stderr, "aside\n");
    assert_eq!(run.ok(), "2\n");
    assert_eq!(coop.read("out/b.txt"), "one\none\n");
}

fn failures_are_named(coop: &Coop) {
    std::thread::scope(|cases| {
        // Grid Engine runs a job again that exits with 99.
        cases.spawn(|| assert_has(&coop.run(&["run", "--", "sh", "-c", "exit 99"]).fails(99), "status 99"));
        cases.spawn(|| assert_has(&coop.run(&["run", "--", "no-such-program"]).fails(127), "no-such-program"));
        cases.spawn(|| assert_has(&coop.run(&["run", "--output", "x.csv", "--", "true"]).fails(1), "\"x.csv\""));
    });
}

fn hostile_words_stay_text(coop: &Coop) {
    let words = ["", "a b", "$(touch x)", "'\"\\", "\n#SBATCH --time=1", "007", "-n", "%j,é"];
    let (hostile, script) = (words.concat(), r#"printf '[%s]' "$V" "$@""#);
    let start = ["run", "--name", &hostile, "--env", &format!("V={hostile}"), "--", "sh", "-c", script, "sh"];
    assert_eq!(coop.stdout(&[&start[..], &words].concat()), format!("[{hostile}][{}]", words.join("][")));
}

fn the_time_limit_holds(coop: &Coop) {
    let job = coop.submit(&["--time", "2s", "--", "sh", "-c", "trap '' TERM; echo begun; sleep 600"]);
    coop.await_state(&job, "failed");
    assert_has(&coop.stdout(&["status", &job]), "time limit of 2s");
    assert_eq!(coop.stdout(&["logs", &job]), "begun\n");
}

fn cancelling_ends_every_process(coop: &Coop) {
    let job = coop.submit(&["--", "sh", "-c", "(setsid sleep 600 & echo $!); sleep 600"]);
    eventually("its log is live", || coop.stdout(&["logs", &job]).ends_with('\n'));
    let escaped: i32 = coop.stdout(&["logs", &job]).trim().parse().unwrap();
    assert!(is_alive(escaped));
    coop.stdout(&["cancel", &job]);
    coop.await_state(&job, "cancelled");
    assert!(!is_alive(escaped));
}

fn a_job_outlives_its_bes(coop: &Coop) {
    let job = coop.submit(&["--", "sh", "-c", &format!("echo begun; {}; echo done", hold_until(coop, "go"))]);
    eventually("the job has begun", || coop.stdout(&["logs", &job]) == "begun\n");
    coop.kill("bes-hill");
    coop.write("go", "");
    assert_eq!(coop.await_state(&job, "succeeded")["attempts"], 1);
    assert_eq!(coop.stdout(&["logs", &job]), "begun\ndone\n");
    assert_eq!(bill(coop, 8).len(), 8);
}
