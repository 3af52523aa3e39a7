//! What a job gets of the current folder, and what comes back to it.

use super::{assert_has, jsdl, researcher, shell, staging};

#[test]
fn a_script_is_sent_alone_or_with_its_folder_and_what_it_writes_comes_back() {
    let ada = researcher();
    ada.write("alone.sh", "#!/bin/sh\necho \"$@\" > made\n");
    let run = ada.run(&["run", "alone.sh", "-v", "--time", "1m", "word"]);
    assert_has(&run.stderr, "sent alone");
    run.ok();
    assert_eq!(ada.read("made"), "-v word\n");

    ada.write("more.sh", "#!/bin/sh\necho more >> made\n");
    ada.stdout(&["run", "--folder", "more.sh"]);
    assert_eq!(ada.read("made"), "-v word\nmore\n");
}

#[test]
fn inputs_may_be_patterns_or_name_the_task_and_members_keep_their_files_apart() {
    let ada = researcher();
    for (name, text) in [("in/1.txt", "one"), ("in/2.txt", "two"), ("in/3.txt", ""), ("T=1.cfg", "!"), ("b.dat", "?")] {
        ada.write(name, text);
    }
    let script = "test ! -e in/3.txt && cat in/$COOP_TASK_ID.txt T=1.cfg all/b.dat | tee same.out > $COOP_TASK_ID.res";
    let line = "run --array 1-2 --input in/{task}.txt --input T=1.cfg --input all=*.dat \
                --output *.out --output {task}.res=kept/{task} -- sh -c";
    let report = ada.run(&["--json"].into_iter().chain(line.split(' ')).chain([script]).collect::<Vec<_>>()).json();
    assert_eq!([ada.read("kept/1"), ada.read("kept/2")], ["one!?", "two!?"]);
    assert_eq!(ada.read(&format!("{}.2/same.out", report["id"])), "two!?");
}

#[test]
fn a_sweeps_members_go_to_their_own_targets_and_never_over_each_other() {
    let ada = researcher();
    ada.write("jobs/a.in", "a");
    ada.write("jobs/b.in", "b");
    let sweep = |element: &str, values: [&str; 2]| {
        format!(
            "<s:Assignment><s:DocumentNode><s:NamespaceBinding ns='http://schemas.ggf.org/jsdl/2005/11/jsdl' prefix='j'/>\
             <s:Match>//j:{element}/j:URI</s:Match></s:DocumentNode>\
             <f:Values><f:Value>{}</f:Value><f:Value>{}</f:Value></f:Values></s:Assignment>",
            values[0], values[1]
        )
    };
    let files = staging("in", "Source", "a.in") + &staging("out", "Target", "x") + &staging("log", "Target", "log");
    let targets = sweep("DataStaging[2]/j:Target", ["1.out", "2.out"]);
    // With local sources swept too, each member is a job of its own.
    for (assignments, second) in [(targets.clone(), "a"), (targets + &sweep("Source", ["a.in", "b.in"]), "b")] {
        let end = format!(
            "</JobDescription><s:Sweep xmlns:s='http://schemas.ogf.org/jsdl/2009/03/sweep' \
             xmlns:f='http://schemas.ogf.org/jsdl/2009/03/sweep/functions'>{assignments}</s:Sweep>"
        );
        ada.write("jobs/sweep.jsdl", jsdl(&shell("cp in out; cp in log"), &files).replace("</JobDescription>", &end));
        let id = &ada.json(&["run", "jobs/sweep.jsdl"])["id"];
        assert_eq!([ada.read("jobs/1.out"), ada.read("jobs/2.out")], ["a", second]);
        assert_eq!([1, 2].map(|member| ada.read(&format!("{id}.{member}/log"))), ["a", second]);
    }
}
