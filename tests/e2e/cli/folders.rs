//! What a job gets of the current folder, and what comes back to it.

use super::{assert_has, researcher};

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
