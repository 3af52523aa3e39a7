//! What a job can and cannot reach, in bubblewrap and under an account of its own.

mod accounts;
mod sandbox;

use std::path::Path;
use std::process::Command;

use crate::harness::{Coop, User, assert_has, eventually, eventually_some, skip};

pub(crate) fn bubblewrap() -> Option<()> {
    let works = Command::new("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "true"]).status();
    works.is_ok_and(|status| status.success()).then_some(()).or_else(|| skip("bubblewrap cannot make a sandbox here"))
}

/// Runs until it is cancelled, and gives its number and folder.
fn linger(user: &User) -> (String, String) {
    let job = user.submit(&["--", "sh", "-c", "echo private >secret; pwd; sleep 600"]);
    let folder =
        eventually_some("the job has begun", || user.stdout(&["logs", &job]).strip_suffix('\n').map(String::from));
    (job, folder)
}

/// What both kinds of isolation promise. `key` is the BES's.
fn keeps_secrets(coop: &Coop, key: &Path) {
    let [ada, ben] = ["ada", "ben"].map(|name| coop.add_user(name, "north"));
    let (lingering, folder) = linger(&ada);
    let secrets = [key.into(), Path::new(&folder).join("secret"), coop.dir.join("secrets/identity/signing.key")];
    for secret in secrets.iter().map(|path| path.to_str().unwrap()) {
        assert!(!std::fs::read(secret).unwrap().is_empty());
        assert_eq!(ben.stdout(&["run", "--", "sh", "-c", "cat \"$0\" || echo unread", secret]), "unread\n");
        // The BES's account could follow these links.
        let run = ben.run(&["run", "--output", "loot", "--", "ln", "-s", secret, "loot"]);
        assert_has(&run.fails(1), "leads out of the job's folder");
        ben.stdout(&[
            "run",
            "--output",
            "bag",
            "--",
            "sh",
            "-c",
            "mkdir bag; ln -s \"$0\" bag/loot; touch bag/own",
            secret,
        ]);
        assert!(ben.cwd.join("bag/own").exists() && ben.cwd.join("bag/loot").symlink_metadata().is_err());
    }
    ben.write("in", "mine");
    let script = r#"cat in >out; mkdir -p locked/in; chmod 0 locked/in locked; printf '[%s]' "$V" "$@""#;
    let run =
        ["run", "--input", "in", "--output", "out", "--env", "V=$(id)\n'", "--", "sh", "-c", script, "sh", "", "`id`"];
    assert_eq!(ben.stdout(&run), "[$(id)\n'][][`id`]");
    assert_eq!(ben.read("out"), "mine");
    assert_has(&ben.run(&["run", "--", "no-such-program"]).fails(127), "no-such-program");

    ada.stdout(&["cancel", &lingering]);
    ada.await_state(&lingering, "cancelled");
    let work = Path::new(&folder).ancestors().nth(4).unwrap();
    let is_jobs = |entry: &walkdir::DirEntry| entry.file_name() == "job";
    eventually("every job's folder is gone", || {
        !walkdir::WalkDir::new(work).into_iter().flatten().any(|it| is_jobs(&it))
    });
}
