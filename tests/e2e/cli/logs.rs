//! A job's output, while it runs and afterwards.

use std::process::Stdio;

use super::{Background, assert_has, hold_until, researcher};

#[test]
fn output_is_shown_while_the_job_runs_and_never_twice() {
    let ada = researcher();
    let script = format!("echo one; echo aside >&2; {}; seq 200000", hold_until(&ada, "go"));
    let job = ada.submit(&["--", "sh", "-c", &script]);
    let mut follower = Background::start(&ada, "logs", &["logs", "-f", &job]);
    follower.await_stdout("one\n");
    assert_eq!(ada.stdout(&["logs", &job]), "one\n");
    ada.write("go", "");
    follower.exits_with(0);

    let whole: String = ["one\n".into()].into_iter().chain((1..=200_000).map(|line| format!("{line}\n"))).collect();
    assert!(follower.stdout() == whole && ada.stdout(&["logs", &job]) == whole);
    let pieces = ada.json(&["logs", &job]);
    assert!(
        pieces.as_array().unwrap().iter().map(|piece| piece["text"].as_str().unwrap()).collect::<String>() == whole
    );
    assert_eq!(ada.stdout(&["logs", "--stderr", &job]), "aside\n");

    for arguments in [&["logs", &job][..], &["status"], &["run", "--", "echo", "unread"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = ada.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]), "{arguments:?}");
    }
}

#[test]
fn an_arrays_output_comes_in_order_of_index_and_waits_for_members_to_start() {
    let ada = researcher();
    let script = format!("[ $COOP_TASK_ID = 2 ] || {}; echo $COOP_TASK_ID", hold_until(&ada, "go"));
    let job = ada.submit(&["--array", "1-4%2", "--", "sh", "-c", &script]);
    let last = format!("{job}.4");
    let mut all = Background::start(&ada, "all", &["logs", "-f", &job]);
    let mut late = Background::start(&ada, "late", &["logs", "-f", &last]);
    ada.await_state(&format!("{job}.2"), "succeeded");
    assert_has(&ada.run(&["logs", &last]).stderr, "has not started");
    assert_eq!(ada.stdout(&["logs", &job]), "2\n");
    ada.write("go", "");
    all.exits_with(0);
    late.exits_with(0);
    assert_eq!([all.stdout(), late.stdout(), ada.stdout(&["logs", &job])], ["1\n2\n3\n4\n", "4\n", "1\n2\n3\n4\n"]);
}

#[test]
fn json_keeps_a_character_that_arrives_in_two_parts() {
    let ada = researcher();
    let job =
        ada.submit(&["--", "sh", "-c", &format!("printf 'caf\\303'; {}; printf '\\251'", hold_until(&ada, "go"))]);
    let mut follower = Background::start(&ada, "logs", &["logs", "-f", "--json", &job]);
    follower.await_stdout(&format!("[\n  {{\"id\":{job},\"text\":\"caf\"}}"));
    ada.write("go", "");
    follower.exits_with(0);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&follower.stdout()).unwrap()[1]["text"], "é");
}
