//! Scripts before and after the program, and jobs in their owners' folders.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use gridcoop_model::{Late, Script};
use gridcoop_runner::spool::{InPlace, Status, Stop};

use super::attempt::{Attempt, ended, isolations};

fn script(line: &str) -> Option<Script> {
    let arguments = vec!["-c".into(), line.into(), Late::Return.placeholder()];
    Some(Script { executable: "sh".into(), arguments, skip_on: Some(9) })
}

#[test]
fn pre_decides_whether_the_program_runs_and_post_how_the_job_ends() {
    for sandbox in isolations() {
        let run = |pre, program| {
            let mut attempt = Attempt::new(&sandbox, &["sh", "-c", program]);
            (attempt.order.pre, attempt.order.post) = (script(pre), script("echo post $0; exit 5"));
            (attempt.run(), attempt.read("stdout"))
        };
        assert_eq!(run("echo pre; echo made >f", "cat f; exit 3"), (ended(5), "pre\nmade\npost 3\n".into()));
        assert_eq!(run("true", "kill -9 $$"), (ended(5), "post -9\n".into()));
        assert_eq!(run("exit 9", "echo ran"), (ended(0), String::new()));
        assert!(matches!(run("exit 2", "echo ran"), (Status::Unstartable { code: 2, .. }, said) if said.is_empty()));

        let mut attempt = Attempt::new(&sandbox, &["true"]);
        (attempt.order.post, attempt.order.time_limit) = (script("sleep 600"), Duration::from_millis(300));
        assert!(matches!(attempt.run(), Status::Ended { stopped: Some(Stop::TimeLimit), .. }));
    }
}

#[test]
fn a_job_in_place_leaves_its_script_as_it_is_and_its_streams_in_both_places() {
    let shared = tempfile::tempdir().unwrap();
    let (own, way_out) = (shared.path().join("own"), shared.path().join("way-out"));
    fs::create_dir(&own).and_then(|()| symlink("/usr", &way_out)).unwrap();
    let file = own.join("job.sh");
    fs::write(&file, "#!/usr/bin/env bash\necho $HOME ${BASH_VERSION:+bash} ${0##*/}; echo warned >&2").unwrap();
    let in_place = |folder: &std::path::Path, program| {
        let mut attempt = Attempt::new(&None, &[program]);
        attempt.order.in_place = Some(InPlace { folder: folder.into(), shared: vec![shared.path().into()] });
        attempt.order.stdout = "logs/out".parse().ok();
        attempt
    };
    for program in ["job.sh", file.to_str().unwrap()] {
        let attempt = in_place(&own, program);
        assert_eq!(attempt.run(), ended(0));
        assert_eq!([attempt.read("stdout"), attempt.read("stderr")], ["/own bash job.sh\n", "warned\n"]);
        assert_eq!(fs::read_to_string(own.join("logs/out")).unwrap(), attempt.read("stdout"));
    }
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o111, 0);
    let mut attempt = in_place(&way_out, "true");
    attempt.order.stdout = None;
    assert!(matches!(attempt.run(), Status::Unstartable { message, .. } if message.contains("leads out")));
}
