//! What lasts from one start to the next.

use std::fs;
use std::process::Command;

use crate::harness::{Coop, Run, bill, binary, column, eventually, hold_until, is_alive, local_bes, rows};

#[test]
fn down_then_up_keeps_jobs_outputs_users_and_books_and_finishes_what_was_unfinished() {
    let config = format!("{}{}users = ['ada']\n", local_bes("home", "north", 1), local_bes("lake", "south", 1));
    let mut coop = Coop::up(&config);
    let ada = coop.add_user("ada", "north");
    let done = ada.submit(&["--output", "kept.txt", "--", "sh", "-c", "echo said; echo kept >kept.txt; sleep 0.5"]);
    let done_status = ada.await_state(&done, "succeeded");
    let (usage, balance) = (bill(&coop, 1), coop.json(&["ledger", "balance"]));
    assert!(usage[0]["amount_micros"].as_i64().unwrap() > 0);

    let marks = ada.cwd.join("marks");
    let script =
        format!("echo start >>'{0}'; {1}; echo end >>'{0}'; echo late", marks.display(), hold_until(&ada, "gate"));
    let running = ada.submit(&["--", "sh", "-c", &script]);
    ada.await_state(&running, "running");
    let waiting = ada.submit(&["--", "echo", "waited"]);
    assert_eq!(ada.status(&waiting)["state"], "waiting");

    let pids: Vec<i32> =
        coop.pids().into_values().chain(["postgres", "supervisor"].map(|name| coop.pid(name))).collect();
    let down = coop.down();
    assert!(down.code == 0 && down.stderr.contains("keep running"), "{down:?}");
    assert!(!pids.into_iter().any(is_alive));

    coop.start(None);
    assert_eq!(ada.status(&done), done_status);
    assert_eq!(ada.stdout(&["logs", &done]), "said\n");
    ada.stdout(&["fetch", &done, "back"]);
    assert_eq!(ada.read("back/kept.txt"), "kept\n");
    assert_eq!((rows(&coop, &["ledger", "usage"]), coop.json(&["ledger", "balance"])), (usage, balance));
    assert_eq!(ada.status(&running)["state"], "running");

    // This time the job ends while nothing watches.
    coop.down().ok();
    ada.write("gate", "");
    eventually("the job ends by itself", || ada.read("marks").contains("end"));
    coop.start(None);
    ada.stdout(&["wait", &running, &waiting]);
    assert_eq!([&running, &waiting].map(|job| ada.stdout(&["logs", job])), ["late\n", "waited\n"]);
    assert_eq!(ada.read("marks"), "start\nend\n");
    assert_eq!(bill(&coop, 3).len(), 3);
}

#[test]
fn a_new_configuration_replaces_the_old_only_if_it_starts() {
    let (hill, lake) = (local_bes("hill", "north", 1), local_bes("lake", "south", 1));
    let mut coop = Coop::up(&format!("{hill}{lake}"));
    let names = |coop: &Coop| Vec::from_iter(column(&rows(coop, &["bes", "list"]), "name"));
    coop.down().ok();

    let file = coop.write("in-the-way", "");
    let broken = format!("{hill}{}work_dir = '{}/work'", local_bes("mesa", "west", 1), file.display());
    let error = coop.try_start(Some(&broken)).fails(1);
    assert!(error.contains("bes-mesa could not start") && error.contains("in-the-way/work"), "{error}");
    assert_eq!(super::processes_naming(&coop.dir), [""; 0]);
    assert!(!coop.dir.join("postgres/data/postmaster.pid").exists());

    coop.start(None);
    assert_eq!(names(&coop), ["hill", "lake"]);
    coop.down().ok();

    let queue = "[[queue]]\nname = 'regular'\nrank = 1\nprice_factor = 1\n[[queue]]\nname = 'night'\nrank = 2\nprice_factor = 0.25";
    coop.start(Some(&format!("{lake}{queue}")));
    assert_eq!(names(&coop), ["lake"]);
    assert_eq!(coop.stdout(&["run", "--queue", "night", "--", "echo", "cheap"]), "cheap\n");
}

#[test]
fn restarts_and_jobs_do_not_need_the_binary_that_started_it() {
    let coop = Coop::stopped();
    let beside = tempfile::tempdir_in(binary().parent().unwrap()).unwrap();
    let installed = beside.path().join("coop");
    fs::hard_link(binary(), &installed).unwrap();
    Run::of(Command::new(&installed).args(["up", "--detach", "--port=0", "--dir"]).arg(&coop.dir), "").ok();
    fs::remove_file(&installed).and_then(|()| fs::write(&installed, "half a build")).unwrap();

    coop.kill("gateway");
    coop.kill("bes-local");
    assert_eq!(coop.stdout(&["run", "--", "echo", "still"]), "still\n");
}
