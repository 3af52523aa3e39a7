//! Whichever process dies, a job is not lost, starts once and is charged once.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::Signal;

use super::processes_naming;
use crate::harness::{Coop, bill, eventually, hold_until, is_alive, local_bes, rows};

const QUEUES: [&str; 3] = ["high", "regular", "low"];
const VICTIMS: [&str; 10] = [
    "gateway",
    "identity",
    "ledger",
    "store",
    "monitor",
    "gridqueue-high",
    "gridqueue-regular",
    "gridqueue-low",
    "bes-hill",
    "postgres",
];
/// An array in each queue and one plain job make a hundred for each victim.
const MEMBERS: usize = 33;

#[test]
fn killing_each_service_in_turn_loses_none_of_a_thousand_jobs_and_repeats_none() {
    // The caps keep all three queues busy at once.
    let caps = QUEUES.map(|queue| format!("[bes.queue.{queue}]\nmax_jobs = 4\n")).concat();
    let home = local_bes("home", "north", 1);
    let coop = Coop::up(&format!("{home}{}users = ['ada']\n{caps}", local_bes("hill", "south", 12)));
    let ada = coop.add_user("ada", "north");
    let starts = ada.cwd.join("starts");
    fs::create_dir(&starts).unwrap();
    let started = |prefix: &str| {
        fs::read_dir(&starts)
            .unwrap()
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().starts_with(prefix))
            .count()
    };

    let mut jobs = Vec::new();
    for victim in VICTIMS {
        // The plain job and each array's last member cannot end until the kill is over.
        let script = |name: &str| {
            let (file, hold) = (format!("'{}'/{victim}.{name}.$task", starts.display()), hold_until(&ada, victim));
            format!(
                "task=${{COOP_TASK_ID:-{MEMBERS}}}; echo started >>{file}; [ $task != {MEMBERS} ] || {hold}; echo {victim}"
            )
        };
        let plain = ada.submit(&["--", "sh", "-c", &script("plain")]);
        ada.await_state(&plain, "running");
        let range = format!("1-{MEMBERS}");
        let arrays =
            QUEUES.map(|queue| ada.submit(&["--queue", queue, "--array", &range, "--", "sh", "-c", &script(queue)]));
        eventually("every queue is under way", || {
            QUEUES.iter().all(|queue| started(&format!("{victim}.{queue}.")) > 0)
        });

        coop.kill(victim);

        let wave: Vec<&str> = arrays.iter().chain([&plain]).map(String::as_str).collect();
        for job in &wave {
            let status = ada.status(job);
            assert!(status["finished_at"].is_null(), "{victim} was killed too late: {status:#}");
        }
        ada.write(victim, "");
        ada.stdout(&[&["wait"], &wave[..]].concat());
        assert_eq!(ada.stdout(&["logs", &plain]), format!("{victim}\n"));
        jobs.extend(wave.into_iter().map(|job| job.parse::<u64>().unwrap()));
    }

    let statuses = rows(&ada, &["status"]);
    assert_eq!(statuses.iter().map(|job| job["counts"]["succeeded"].as_u64().unwrap()).sum::<u64>(), 1000);
    assert_eq!(started(""), 1000);
    for file in fs::read_dir(&starts).unwrap().flatten() {
        assert_eq!(fs::read_to_string(file.path()).unwrap(), "started\n", "{:?}", file.file_name());
    }

    let usage = bill(&coop, 1000);
    let charged: BTreeSet<_> = usage.iter().map(|row| (row["job"].as_u64().unwrap(), row["member"].as_u64())).collect();
    assert_eq!((usage.len(), charged.len()), (1000, 1000));
    assert_eq!(charged.iter().map(|(job, _)| *job).collect::<BTreeSet<_>>(), jobs.into_iter().collect());
    let total: i64 = usage.iter().map(|row| row["amount_micros"].as_i64().unwrap()).sum();
    let balance = rows(&coop, &["ledger", "balance"]);
    let owed =
        |name: &str| balance.iter().find(|row| row["account"] == name).unwrap()["amount_micros"].as_i64().unwrap();
    assert!(total > 0);
    assert_eq!((owed("north"), owed("south")), (-total, total));
}

#[test]
fn what_a_killed_supervisor_leaves_hinders_neither_the_next_up_nor_down() {
    let mut coop = Coop::up(&local_bes("hill", "north", 2));
    let kill_supervisor = |coop: &Coop| {
        let orphans: Vec<i32> = coop.pids().into_values().chain([coop.pid("postgres")]).collect();
        let supervisor = coop.signal("supervisor", Signal::SIGKILL);
        eventually("the supervisor is dead", || !is_alive(supervisor));
        assert!(orphans.iter().all(|pid| is_alive(*pid)));
        orphans
    };

    let (url, orphans) = (coop.url.clone(), kill_supervisor(&coop));
    coop.start(None);
    assert!(!orphans.into_iter().any(is_alive));
    assert_eq!(coop.url, url);
    assert_eq!(coop.stdout(&["run", "--", "echo", "back"]), "back\n");

    let orphans = kill_supervisor(&coop);
    coop.down().ok();
    assert!(!orphans.into_iter().any(is_alive));
    assert_eq!(processes_naming(&coop.dir), [""; 0]);
}

#[test]
fn a_service_that_keeps_dying_is_started_until_its_trouble_is_over() {
    let coop = Coop::up(&local_bes("hill", "north", 2));
    let (key, hidden) = (coop.dir.join("secrets/store/signing.key"), coop.cwd.join("key"));
    fs::rename(&key, &hidden).unwrap();
    coop.signal("store", Signal::SIGKILL);
    eventually("the store has failed three times", || coop.log("store").matches("cannot read").count() >= 3);

    fs::rename(&hidden, &key).unwrap();
    assert_eq!(coop.stdout(&["run", "--", "echo", "back"]), "back\n");
}
