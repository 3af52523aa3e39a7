use gridcoop_model::{Cores, Preparation};

use super::*;

fn two_arguments(sweeps: &str) -> String {
    swept(&job("<Argument>a</Argument><Argument>b</Argument><Environment name='E'>e</Environment>", ""), sweeps)
}

fn commands(sweeps: &str) -> Vec<String> {
    members(&draft(&two_arguments(sweeps)).spec).iter().map(|member| member.arguments.join(" ")).collect()
}

#[test]
fn a_nested_sweep_fills_paths_and_files() {
    let Draft { spec, warnings, .. } = draft(GRID);
    let members = members(&spec);
    let outputs: Vec<_> = members.iter().map(|member| member.stdout.as_ref().unwrap().as_str()).collect();
    assert_eq!(outputs, ["néon-at-0.1.txt", "néon-at-0.3.txt", "argon-at-0.1.txt", "argon-at-0.3.txt"]);
    let tokens = vec![("@gas@".into(), "argon".into()), ("@t@".into(), "0.1".into())];
    assert_eq!(members[2].preparations, [Preparation::Fill { path: "settings".parse().unwrap(), tokens }]);
    assert_eq!((spec.sweep.is_some(), warnings), (true, vec![]));
}

#[test]
fn assignments_advance_together_and_sibling_sweeps_follow_each_other() {
    let (digits, letters) = (values(&["1", "2"]), values(&["x", "y"]));
    let (first, second) = (sweep("//Argument[1]", &digits, ""), sweep("//Argument[2]", &letters, ""));
    assert_eq!(commands(&sweep("//Argument[1]", &digits, &assignment("//Argument[2]", &letters))), ["1 x", "2 y"]);
    assert_eq!(commands(&format!("{first}{second}{first}")), ["1 b", "2 b", "a x", "a y", "1 b", "2 b"]);
}

#[test]
fn loops_count_exactly() {
    for (function, expected) in [
        ("<LoopInteger start='3' end='-4.0' step='-3'/>", "3 0 -3"),
        ("<LoopInteger start='1' end='3'><Exception> 1 </Exception><Exception>9</Exception></LoopInteger>", "2 3"),
        ("<LoopDouble start='-0.25' end='1' step='0.625'/>", "-0.25 0.375 1.0"),
        ("<LoopDouble start='0' end='2E3' step='1e3'/>", "0.0 1000.0 2000.0"),
        ("<LoopDouble start='1e-9' end='3e-9' step='2e-9'/>", "0.000000001 0.000000003"),
    ] {
        assert_eq!(commands(&sweep("//Argument[1]", function, "")).join(" ").replace(" b", ""), expected);
    }
}

#[test]
fn the_2007_draft_is_read() {
    let old = "<s:Sweep xmlns:s='http://schemas.ogf.org/jsdl/2007/01/jsdl-sweep'
        xmlns:f='http://schemas.ogf.org/jsdl/2007/01/jsdl-sweep/functions'><s:Assignment>
        <s:Parameter>//posix:Argument[2]</s:Parameter>
        <f:Loop f:start='1' f:end='3'><f:Exception f:value='2'/></f:Loop></s:Assignment></s:Sweep>";
    assert_eq!(commands(old), ["a 1", "a 3"]);
}

#[test]
fn many_paths_lead_to_one_argument() {
    for path in [
        "/j:JobDefinition/j:JobDescription/j:Application/p:POSIXApplication/p:Argument[2]",
        "/*//p:Argument[last()]/text()",
        "(//Argument)[2]",
        "//*[Executable='/bin/echo']/Argument[position() = 2]",
        "fn:substring( //Argument[.=\"b\"] , 1 )",
    ] {
        assert_eq!(commands(&sweep(path, &values(&["x"]), "")), ["a x"], "{path}");
    }
    let named = draft(&two_arguments(&sweep("//Environment[@name='E']/@name", &values(&["F", "G"]), "")));
    assert_eq!(members(&named.spec)[1].environment["G"], "e");
    assert_warned(&draft(&two_arguments(&sweep("//Argument", &values(&["x"]), ""))), &[(8, "only the first")]);
}

#[test]
fn ten_million_members_are_not_expanded() {
    let inner = sweep("//Argument[2]", "<LoopInteger start='1' end='10000'/>", "");
    let spec = draft(&two_arguments(&sweep("//Argument[1]", "<LoopInteger start='1' end='1000'/>", &inner))).spec;
    assert_eq!(
        (spec.member_count(), spec.member(9_990_001).unwrap().arguments.join(" ")),
        (10_000_000, "1000 1".into())
    );
}

#[test]
fn members_that_differ_in_resources_or_local_files_become_a_workflow() {
    let rest = "<Resources><TotalCPUCount><Exact>1</Exact></TotalCPUCount></Resources>
        <DataStaging><FileName>in</FileName><Source><URI>data/N</URI></Source></DataStaging>";
    let inner = sweep("//Argument", &values(&["x", "y", "z"]), "");
    let file = |path| swept(&job("<Argument/>", rest), &sweep(path, &values(&["2", "4"]), &inner));
    let spec = draft(&file("//Exact")).spec;
    let last = &members(&spec)[5];
    assert_eq!((last.resources.cores, &last.arguments[0][..]), (Some(Cores(4)), "z"));
    assert_eq!(spec.workflow.unwrap().jobs.len(), 2);
    let sources = draft(&file("substring(//URI, 6)")).node_sources;
    assert_eq!(sources.iter().map(|sources| &sources[0].uri).collect::<Vec<_>>(), ["data/2", "data/4"]);
}

#[test]
fn a_swept_server_is_known_before_submission_and_its_password_is_not_in_the_job() {
    let file = job("", "<DataStaging><FileName>o</FileName><Target><URI>http://a/b</URI></Target></DataStaging>");
    let Draft { spec, credentials, .. } = draft(&swept(&file, &sweep("//URI", &values(&["ftp://u:p@h/1"]), "")));
    assert_eq!(spec.parts().flat_map(JobSpec::remote_uris).collect::<Vec<_>>(), ["ftp://u@h/1"]);
    assert_eq!(credentials[0].password, "p");
}

#[test]
fn a_value_that_leads_out_of_the_folder_is_refused_at_its_line() {
    let file =
        swept(&job("<Output>N/out</Output>", ""), &sweep("substring(//Output,1,1)", &values(&["a", "..", "c"]), ""));
    assert_refused(&file, 4, "leaves the job's folder; use a relative path inside it (in member 2");
    assert_eq!(members(&draft(&file.replace(">..<", ">a/..<")).spec)[1].stdout, "out".parse().ok());
}

#[test]
fn a_sweep_that_makes_no_sense_is_refused() {
    let (one, first) = (values(&["x"]), |function: &str, rest: &str| sweep("//Argument[1]", function, rest));
    let wide = |path| sweep(path, "<LoopInteger start='0' end='1000000'/>", "");
    for (sweeps, words) in [
        (first("<LoopInteger start='1' end='2' step='0'/>", ""), "a step of zero"),
        (first("<LoopInteger start='2' end='1'/>", ""), "leads away"),
        (first("<LoopInteger start='1.5' end='2'/>", ""), "where a whole number belongs"),
        (first("<LoopDouble start='0' end='INF' step='1'/>", ""), "where a number belongs"),
        (first("<LoopDouble start='0' end='1e99' step='1e-99'/>", ""), "36 digits"),
        (first("<LoopInteger start='0' end='10000000'/>", ""), "limit of 10000000"),
        (first("<LoopInteger start='1' end='10'/>", &wide("//Argument[2]")), "limit of 10000000"),
        (wide("//Environment/@name"), "at most 1000000 members"),
        (first("<Values/>", ""), "at least one value"),
        (first("", ""), "exactly one of"),
        (first(&one, &assignment("//Argument[2]", &values(&["1", "2"]))), "1 and 2 values"),
        (first(&one, &first(&one, "")), "also changes"),
        (sweep("//Argument[3]", &one, ""), "selects nothing"),
        (sweep("//Application", &one, ""), "holds elements"),
        (sweep("count(//a)", &one, ""), "not a path"),
        (sweep("substring(//Argument[1], 2, 1)", &one, ""), "has only 1"),
    ] {
        assert_refused(two_arguments(&sweeps), 8, words);
    }
    assert_refused(GRID.replacen("<FileName>settings", "<FileName>other", 1), 28, "is not staged");
}
