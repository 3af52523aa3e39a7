use gridcoop_model::{Changes, Input, Recovery};

use super::*;

#[test]
fn nodes_that_differ_in_simple_values_share_a_job() {
    let draft = dag("VARS A x=\"1\"\nJOB A e.sub\nnode B e.sub\nJOB C e.sub\nVARS B x=\"d/2\"\nVARS C x=\"3\"\nJOB D e.sub\nVARS D x=\"two words\"").unwrap();
    let arguments = ["A", "B", "C", "D"].map(|name| node(&draft, name).arguments.join("|"));
    assert_eq!(arguments, ["A|1", "B|d/2", "C|3", "D|two|words"]);
    assert_eq!(workflow(&draft).nodes[0].job, workflow(&draft).nodes[2].job);
}

#[test]
fn priorities_reorder_nodes_and_keep_their_edges() {
    let draft =
        dag("JOB A e.sub\nFINAL Z e.sub\nJOB B e.sub\nJOB C e.sub\nPRIORITY C 5\nPRIORITY A -1\nPARENT A CHILD C")
            .unwrap();
    assert_eq!((names(&draft), workflow(&draft).last), (vec!["C", "Z", "B", "A"], Some(1)));
    assert_eq!(Vec::from_iter(pairs(&draft)), ["A>C"]);
}

#[test]
fn all_nodes_leaves_out_the_final_one_and_the_later_line_wins() {
    let draft = dag("JOB A e.sub\nJOB B e.sub NOOP\nFINAL Z e.sub\nRETRY A 9\nRETRY ALL_NODES 2 UNLESS-EXIT 3\nRETRY B 1\nABORT-DAG-ON A 4\n\
        SCRIPT PRE A bin/pre $JOB x$JOB $MAX_RETRIES\nPRE_SKIP A 7\nSCRIPT POST A /bin/post $RETURN $RETRY").unwrap();
    let a = node(&draft, "A");
    assert_eq!(a.recovery, Recovery { retries: 2, unless_exit: Some(3), abort_on: Some(4) });
    assert_eq!(["B", "Z"].map(|name| node(&draft, name).recovery.retries), [1, 0]);
    let (pre, post) = (a.pre.unwrap(), a.post.unwrap());
    assert_eq!((&*pre.executable, pre.arguments.join(" "), pre.skip_on), ("./bin/pre", "A x$JOB 2".into(), Some(7)));
    assert_eq!(post.arguments, ["{return}", "{retry}"]);
    assert_eq!((draft.node_sources[0].len(), &*node(&draft, "B").executable), (1, "true"));
}

#[test]
fn splices_and_sub_dags_join_at_their_ends() {
    let outer = "JOB A e.sub\nSPLICE S in.dag DIR d\nSUBDAG EXTERNAL T in.dag DIR d\nINCLUDE edges\nSCRIPT POST T tidy\nRETRY T 2\nMAXJOBS S+c 7";
    let inner =
        "JOB X ../e.sub\nJOB Y ../e.sub\nJOB Old gone.sub DONE\nPARENT X Old CHILD Y\nCATEGORY X c\nMAXJOBS c 2";
    let draft =
        read(&[("a.dag", outer), ("d/in.dag", inner), ("edges", "PARENT A CHILD S\nPARENT S CHILD T"), ECHO]).unwrap();
    assert_eq!(Vec::from_iter(pairs(&draft)), ["A>S+X", "S+X>S+Y", "S+Y>T+X", "T+X>T+Y", "T+Y>T.post"]);
    assert_eq!(["S+X", "T+X"].map(|name| node(&draft, name).arguments[0].clone()), ["S+X", "X"]);
    let limits =
        workflow(&draft).nodes.iter().filter_map(|node| Some(workflow(&draft).throttles[node.category? as usize]));
    assert_eq!(Vec::from_iter(limits), [7, 2]);
    let x = node(&draft, "S+X");
    assert_eq!((x.inputs, x.changes), (vec![Input::Inherited { path: None, from: "d".parse().ok() }], Changes::All));
    assert!(draft.warnings.iter().any(|note| note.line == 3 && note.message.starts_with("RETRY is ignored")));
}

#[test]
fn a_description_may_be_written_in_the_dag() {
    let text = "JOB A {\nexecutable = /bin/a\nqueue 2\n} DIR d\nJOB B shared\nSUBMIT-DESCRIPTION shared @=end\nexecutable = /bin/b\n@end\nSCRIPT PRE A go\nPARENT A CHILD B";
    let draft = dag(text).unwrap();
    assert_eq!(Vec::from_iter(pairs(&draft)), ["A.0>B", "A.1>B", "A.pre>A.0", "A.pre>A.1"]);
    assert_eq!((node(&draft, "A.1").home, &*node(&draft, "B").executable), ("d".parse().ok(), "/bin/b"));
}

#[test]
fn a_node_may_be_a_jsdl_file_or_a_batch_script() {
    let jsdl = include_str!("../../../../../examples/word-count/word-count.jsdl");
    let script = "#!/bin/sh\n#SBATCH --array=3-4%1\ntrue\n";
    let text = "JOB A s.sh DIR d\nJOB B w/count.jsdl\nVARS A seed=\"5\"\nPARENT A CHILD B";
    let draft = read(&[("a.dag", text), ("d/s.sh", script), ("w/count.jsdl", jsdl)]).unwrap();
    assert_eq!((names(&draft), &workflow(&draft).throttles), (vec!["A.0", "A.1", "B"], &vec![1]));
    let second = node(&draft, "A.1");
    assert_eq!(
        (&*second.environment["COOP_TASK_ID"], &*second.environment["seed"], second.changes),
        ("4", "5", Changes::All)
    );
    assert_eq!(draft.node_sources[0][0].local, Path::new("d/s.sh"));
    assert!(draft.node_sources[2].iter().any(|source| source.optional && source.local == Path::new("w/text.txt")));
}

#[test]
fn a_fault_is_refused_at_its_line() {
    for (lines, cause) in [
        ("PARENT A CHILD A", "cycle: A -> A"),
        ("PARENT A CHILD B", "no node is named \"B\""),
        ("PARENT A", "write PARENT"),
        ("JOB A e.sub", "already declared, on line 1"),
        ("JOB B gone.sub", "gone.sub cannot be read"),
        ("JOB B {", "never closed"),
        ("VARS A x=1", "write VARS"),
        ("RETRY A -1", "whole number"),
        ("MAXJOBS c 0", "no node"),
        ("SPLICE S a.dag", "loop: a.dag -> a.dag"),
        ("INCLUDE ./a.dag", "loop"),
        ("SERVICE S e.sub", "not supported"),
        ("PARNET A CHILD B", "not a DAG command"),
    ] {
        assert_refused(dag(&format!("JOB A e.sub\n{lines}")), None, 2, cause);
    }
    let inner = ("in.dag", "JOB A e.sub\nFINAL Z e.sub");
    assert_refused(read(&[("a.dag", "SUBDAG EXTERNAL S in.dag"), inner, ECHO]), Some("in.dag"), 2, "FINAL");
}

/// Each file splices the next `width` times.
fn nested(depth: usize, width: usize) -> Result<Draft, Refusal> {
    let splices = |next| (0..width).map(|it| format!("SPLICE {it} {next}.dag\n")).collect();
    let text = |level| if level == depth { "JOB A e.sub".to_owned() } else { splices(level + 1) };
    let files: Vec<_> = (1..=depth).map(|level| (format!("{level}.dag"), text(level))).collect();
    read(&files.iter().map(|file| (&*file.0, &*file.1)).chain([ECHO]).collect::<Vec<_>>())
}

#[test]
fn too_deep_or_too_many_is_refused_before_any_node_is_made() {
    assert_eq!(names(&nested(100, 1).unwrap()).len(), 1);
    assert_refused(nested(101, 1), Some("100.dag"), 1, "100 deep");
    assert_refused(nested(60, 2), Some("40.dag"), 2, "at most 1000000 nodes");
}

#[test]
#[ignore = "slow without optimisation"]
fn a_million_nodes_share_one_job() {
    let text: String = (0..1_000_000).map(|number| format!("JOB n{number} e\n")).collect();
    let draft = read(&[("a.dag", &text), ("e", ECHO.1)]).unwrap();
    assert_eq!((draft.spec.member_count(), workflow(&draft).jobs.len()), (1_000_000, 1));
}
