//! Inputs on their way to a job, and outputs on their way back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{assert_has, hold_until, jsdl, researcher, shell, staging};
use crate::harness::User;

#[test]
fn folders_travel_both_ways_with_their_modes() {
    let ada = researcher();
    let large: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();
    ada.write("data/deep/large", &large);
    ada.write("data/nothing", "");
    fs::create_dir(ada.cwd.join("data/hollow")).unwrap();
    fs::set_permissions(ada.write("data/tool", "#!/bin/sh\n"), fs::Permissions::from_mode(0o755)).unwrap();
    let absolute = ada.write("far/away/absolute name", "a");
    ada.write("far/above", "b");
    ada.write(
        "bin/go.sh",
        "#!/bin/sh\nfind . -mindepth 1 ! -name '.*' | LC_ALL=C sort; data/tool && cp -r data copy\n",
    );

    let inputs = ["--input", "data/", "--input", absolute.to_str().unwrap(), "--input", "data/../far/above"];
    let run = ada.run(&[&["run"], &inputs[..], &["--output", "copy", "--", "bin/go.sh"]].concat());
    assert_has(&run.stderr, "wrote copy/deep/large");
    let expected =
        "above,absolute name,bin,bin/go.sh,data,data/deep,data/deep/large,data/hollow,data/nothing,data/tool";
    assert_eq!(run.ok().replace("./", "").lines().collect::<Vec<_>>().join(","), expected);
    assert!(fs::read(ada.cwd.join("copy/deep/large")).unwrap() == large);
    assert_eq!(ada.read("copy/nothing"), "");
    let runs = |name| ada.cwd.join(name).metadata().unwrap().permissions().mode() & 0o100 != 0;
    assert_eq!(["copy/tool", "copy/nothing"].map(runs), [true, false]);
}

#[test]
fn a_program_from_above_and_the_current_folder_are_sent() {
    let ada = researcher();
    ada.write("show.sh", "#!/bin/sh\ncat sub/note\n");
    ada.write("work/sub/note", "here");
    let inside = User { cwd: ada.cwd.join("work"), home: ada.home.clone() };
    assert_eq!(inside.stdout(&["run", "--input", ".", "--", "../show.sh"]), "here");
}

#[test]
fn an_arrays_outputs_do_not_overwrite_each_other() {
    let ada = researcher();
    let script = "echo $COOP_TASK_ID | tee log > pose_$COOP_TASK_ID";
    let job = ada.submit(&["--array", "1,10", "--output", "pose_{task}", "--output", "log", "--", "sh", "-c", script]);
    ada.stdout(&["wait", &job]);
    let mut listed: Vec<String> = ada.stdout(&["fetch", &job, "all"]).lines().map(Into::into).collect();
    listed.sort();
    assert_eq!(
        listed,
        [format!("all/{job}.1/log"), format!("all/{job}.10/log"), "all/pose_1".into(), "all/pose_10".into()]
    );
    assert_eq!(listed.iter().map(|path| ada.read(path)).collect::<String>(), "1\n10\n1\n10\n");

    let member = format!("{job}.10");
    let fetched = ada.json(&["fetch", &member]);
    assert!(fetched.as_array().unwrap().contains(&json!({"id": member, "path": "log", "size_bytes": 3})), "{fetched}");
    assert_eq!(ada.read("log"), "10\n");
}

#[test]
fn a_target_is_beside_the_job_file_and_is_honoured_only_for_its_owner() {
    let ada = researcher();
    ada.write("my jobs/words", "staged");
    let files = staging("in", "Source", "file:words") + &staging("out", "Target", "file:results/100%25");
    ada.write("my jobs/job.jsdl", jsdl(&(shell("cp in out; echo said") + "<Output>said.txt</Output>"), &files));
    let job = ada.submit(&["my jobs/job.jsdl"]);
    ada.stdout(&["wait", &job]);

    let staff = User { cwd: ada.cwd.join("staff"), home: ada.coop.home.clone() };
    fs::create_dir(&staff.cwd).unwrap();
    staff.stdout(&["fetch", &job]);
    ada.stdout(&["fetch", &job, "chosen"]);
    assert_eq!([staff.read("out"), ada.read("chosen/out")], ["staged", "staged"]);
    assert!(!ada.cwd.join("my jobs/results").exists());

    let elsewhere = User { cwd: ada.cwd.join("chosen"), home: ada.home.clone() };
    elsewhere.stdout(&["fetch", &job]);
    assert_eq!([ada.read("my jobs/results/100%"), ada.read("chosen/said.txt")], ["staged", "said\n"]);
}

#[test]
fn fetch_waits_for_no_job_and_follows_no_link() {
    let ada = researcher();
    let job = ada.submit(&[
        "--output",
        "out",
        "--",
        "sh",
        "-c",
        &format!("mkdir out; echo > out/f; {}", hold_until(&ada, "go")),
    ]);
    assert_has(&ada.run(&["fetch", &job]).fails(1), "has not finished");
    ada.write("go", "");
    ada.stdout(&["wait", &job]);

    ["dir", "outside"].iter().for_each(|name| fs::create_dir(ada.cwd.join(name)).unwrap());
    symlink("../outside", ada.cwd.join("dir/out")).unwrap();
    assert_has(&ada.run(&["fetch", &job, "dir"]).fails(1), "is a link");
    assert_eq!(ada.cwd.join("outside").read_dir().unwrap().count(), 0);
}
