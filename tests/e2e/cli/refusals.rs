//! Bad input exits with 2, names its place and cause, and submits nothing.

use serde_json::json;

use super::{assert_has, jsdl, researcher, shell, staging};

#[test]
fn bad_input_is_refused_with_its_place_and_cause_and_nothing_is_submitted() {
    let ada = researcher();
    let wide = "<Resources><TotalCPUCount><Exact>512</Exact></TotalCPUCount></Resources>";
    ada.write("wide.jsdl", jsdl(&shell("true"), wide));
    ada.write("broken.jsdl", jsdl("<Executable>true</Executible>", ""));
    ada.write("needy.jsdl", jsdl(&shell("true"), &staging("in", "Source", "file:absent")));
    ada.write("empty.jsdl", "");
    ada.write("needy.sh", "#!/bin/sh\nwc a/data\n");
    ada.write("a/data", "one");
    ada.write("b/data", "two");
    let refusals = [
        ("broken.jsdl", "broken.jsdl:3: ", "Executible"),
        ("empty.jsdl", "empty.jsdl: ", "is empty"),
        ("absent.jsdl", "absent.jsdl: ", "no such job file"),
        ("needy.jsdl", "needy.jsdl:4: ", "\"absent\" does not exist"),
        ("wide.jsdl", "wide.jsdl:4: TotalCPUCount asks for 512 cores; ", "hill"),
        ("wide.jsdl --cores 100", "--cores asks for 100 cores; ", "64"),
        ("wide.jsdl --cores 1 --queue express", "wide.jsdl: there is no queue \"express\"", "high, regular, low"),
        ("--queue express --input a -- true", "there is no queue \"express\"", "high, regular, low"),
        ("--feature quantum -- true", "--feature asks for ", "quantum"),
        ("--gpus 999 -- true", "--gpus asks for 999", "GPU"),
        ("--bes nowhere -- true", "", "nowhere"),
        ("--private -- true", "", "south"),
        ("--cores 2 --nodes 3 -- true", "2 cores cannot be spread", "3 nodes"),
        ("--input absent -- true", "--input: ", "\"absent\" does not exist"),
        ("--input a/../a/data --input a/../b/data -- true", "--input: ", "both be \"data\""),
        ("--input /dev/null -- true", "--input: ", "neither a file nor a folder"),
        ("-- ./absent.sh", "the command: ", "\"./absent.sh\" does not exist"),
        ("-- ./a", "the command \"./a\"", "is not a file"),
        ("--colour red -- true", "error: ", "--colour"),
        ("--memory 4 -- true", "error: ", "give a unit"),
        ("--time soon -- true", "error: ", "not a time limit"),
        ("--array 5-1 -- true", "error: ", "must rise"),
        ("--env A -- true", "error: ", "KEY=VALUE"),
        ("--output ../x -- true", "--output: ", "leaves the job's folder"),
        ("wide.jsdl --corse 1", "there is no option --corse", "write -- before it"),
        ("--input *.absent -- true", "--input: ", "\"*.absent\" does not exist"),
        ("--input gopher://host/a -- true", "--input: ", "cannot be staged"),
        ("--array 1-2 --input in=a/{task} -- true", "--input: ", "in its PATH= too"),
        ("--in-place --input in=a/data -- true", "--input: ", "is sent nothing"),
        ("needy.sh", "needy.sh: the script names \"a/data\"", "--folder"),
    ];
    for (line, start, cause) in refusals {
        let run = ada.run(&["submit"].into_iter().chain(line.split(' ')).collect::<Vec<_>>());
        assert_eq!(run.stdout, "", "{line}");
        let message = run.fails(2);
        assert!(message.starts_with(start) && message.contains(cause), "{line}: {message}");
    }
    assert_has(&ada.run(&["run", "wide.jsdl"]).fails(2), "wide.jsdl:4: ");
    assert_has(&ada.run(&["check", "broken.jsdl"]).fails(2), "broken.jsdl:3: ");
    assert_eq!(ada.json(&["status"]), json!([]));
}

#[test]
fn another_users_job_is_not_found_by_any_command() {
    let (ada, bob) = (researcher(), researcher());
    let job = ada.submit(&["--", "true"]);
    for command in ["status", "wait", "logs", "fetch", "cancel", "why", "history"] {
        assert_has(&bob.run(&[command, &job]).fails(1), &format!("no job {job}"));
        assert_has(&bob.run(&[command, "seventeen"]).fails(2), "not a job's number");
    }
    assert_has(&bob.run(&["status", "--all"]).fails(1), "staff");
    ada.stdout(&["wait", &job]);
}
