//! What the site's file sets, and what `coop bes doctor` says of a wrong one.

use jiff::ToSpan;

use super::await_listed;
use crate::harness::{Coop, Slurm, assert_has, eventually, local_bes, rows};

#[test]
fn each_queue_gets_its_own_partition_account_and_arguments_after_the_prologue() {
    let Some(hill) = Slurm::up("hill", 2) else { return };
    let coop = Coop::up(&format!(
        "{}account = 'guests'\narguments = ['--comment=coop']\nmax_time = '1h'\nprologue = 'export SITE=$((6 * 7))'\n\
         [bes.queue.low]\npartition = 'short'\naccount = 'scavengers'\narguments = ['--nice=7']",
        hill.bes("north")
    ));
    let script = "echo $SITE $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT $(squeue -h -j $SLURM_JOB_ID -o '%k %y')";
    let run = |queue, time| coop.run(&["run", "--queue", queue, "--time", time, "--", "sh", "-c", script]);
    assert_eq!(run("regular", "1h").ok(), "42 batch guests coop 0\n");
    assert_eq!(run("low", "10m").ok(), "42 short scavengers coop 7\n");
    assert_has(&run("regular", "61m").fails(2), "is 1h");
    assert_has(&run("low", "11m").fails(2), "is 10m");
}

#[test]
fn the_doctor_explains_each_failure() {
    let Some(hill) = Slurm::up("hill", 2) else { return };
    let coop = Coop::up(&hill.bes("north"));
    let healthy = std::fs::read_to_string(coop.home.join("bes.toml")).unwrap();
    std::thread::scope(|cases| {
        let mistakes = [
            ("partition = \"batch\"", "partition = 'nope'", "no partition \"nope\""),
            ("partition = \"batch\"", "arguments = ['--constraint=none']", "Invalid feature"),
            ("partition = \"batch\"", "prologue = 'module-less load gcc'", "the prologue failed"),
            ("partition = \"batch\"", "program = '/only/on/the/login/node'", "runner did not start"),
            ("partition = \"batch\"", "arguments = ['--hold']", "did not run within 10s"),
            ("url = \"https://127.0.0.1", "url = \"https://127.0.0.2", "cannot reach"),
        ];
        for (number, (right, wrong, explanation)) in mistakes.into_iter().enumerate() {
            let (coop, file) = (&coop, coop.write(&format!("{number}.toml"), healthy.replace(right, wrong)));
            cases.spawn(move || {
                let wait = if wrong.contains("hold") { "10s" } else { "2m" };
                let run = coop.run(&["bes", "doctor", "--wait", wait, "--config", file.to_str().unwrap()]);
                let failures: Vec<_> = run.stdout.lines().filter(|line| line.starts_with("FAILED")).collect();
                assert!(run.code == 1 && failures.len() == 1 && failures[0].contains(explanation), "{run:#?}");
            });
        }
    });
    assert_eq!(hill.run("squeue", &["-h", "-t", "PD"]).ok(), "");
}

#[test]
fn a_bes_that_fails_job_after_job_is_rested_and_its_jobs_run_elsewhere() {
    let broken = local_bes("broken", "north", 4) + "prologue = 'false'\n";
    let coop = Coop::up(&format!("{broken}{}[gridqueue]\nrest = '10m'", local_bes("lake", "south", 1)));
    let job = coop.submit(&["--array", "1-8", "--", "true"]);
    coop.stdout(&["wait", &job]);
    await_listed(&coop, "state", "resting");
    assert_has(&coop.stdout(&["history", &job]), "the prologue failed");
}

#[test]
fn allow_and_deny_lists_admit_by_user_and_by_institution() {
    let table = "[[bes]]\nname = 'hill'\ninstitution = 'north'\nbackend = 'local'\n\
                 institutions = ['north']\nusers = ['cleo']\ndeny_users = ['ben']";
    let Some(()) = crate::isolation::bubblewrap() else { return };
    let coop = Coop::up(table);
    coop.stdout(&["institution", "add", "south"]);
    let people = [("ada", "north"), ("ben", "north"), ("cleo", "south"), ("dan", "south")];
    assert_eq!(people.map(|(name, at)| coop.add_user(name, at).run(&["run", "--", "true"]).code), [0, 2, 0, 2]);
}

#[test]
fn a_desktop_takes_jobs_only_in_its_hours_and_only_those_that_end_in_them() {
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).time();
    let hours = |from: i32, to: i32| {
        let [from, to] = [from, to].map(|later| now.wrapping_add(later.hours()).strftime("%H:%M").to_string());
        format!("hours = ['{from}-{to}']\n")
    };
    let coop =
        Coop::up(&[local_bes("night", "north", 1), hours(3, 9), local_bes("day", "north", 1), hours(-4, 2)].concat());
    eventually("the closed desktop says why", || {
        rows(&coop, &["bes", "list"])[0]["detail"].as_str().is_some_and(|why| why.contains("takes jobs only"))
    });
    assert_eq!(coop.stdout(&["run", "--", "sh", "-c", "echo $COOP_BES"]), "day\n");
    let why = coop.stdout(&["why", &coop.submit(&["--time", "4h", "--", "true"])]);
    assert!(why.contains("closes before") && why.contains("takes jobs only"), "{why}");
    assert_has(&coop.run(&["submit", "--time", "7h", "--", "true"]).fails(2), "time limit");
}
