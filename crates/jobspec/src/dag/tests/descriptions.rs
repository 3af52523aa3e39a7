use gridcoop_model::{Bytes, Changes, Cores, Input};

use super::*;

fn lone(lines: &str) -> Result<Draft, Refusal> {
    read(&[("job.sub", &format!("executable = run\n{lines}\nqueue"))])
}

#[test]
fn a_lone_description_is_a_plain_job() {
    let draft = lone("RequestCpus = 2\nrequest_memory = 1.5 GB\noutput = o.$(Cluster).$(Process)\nenvironment = \"A=1 B='x y'\"\nrank = mips").unwrap();
    let spec = &draft.spec;
    assert_eq!((&*spec.executable, &spec.array, &draft.sources[0].local), ("./run", &None, &"run".into()));
    assert_eq!((spec.resources.cores, spec.resources.memory), (Some(Cores(2)), Some(Bytes(3 << 29))));
    assert_eq!((&spec.stdout, &*spec.environment["B"]), (&"o.{job}.0".parse().ok(), "x y"));
    assert_eq!(Vec::from_iter(draft.warnings.iter().map(|it| (it.line, &*it.message))), [(6, "rank is ignored")]);
}

#[test]
fn arguments_are_split_in_the_old_way_or_the_new() {
    for (lines, expected) in [
        (r#"arguments = a \"b\" 'c d'"#, r#"a|"b"|'c|d'"#),
        (r#"arguments = "a ""b"" 'c ''d''' ''""#, r#"a|"b"|c 'd'|"#),
        ("arguments = a \\\n# aside\n b", "a|b"),
        ("arguments = $(x) $(DOLLAR)(x) $5\nx = 1\nX = $(x)2", "12|$(x)|$5"),
    ] {
        assert_eq!(lone(lines).unwrap().spec.arguments.join("|"), expected);
    }
}

#[test]
fn each_queue_statement_sees_what_comes_before_it() {
    let text = "executable = /bin/echo\narguments = $(Process) $(item)\nqueue 2 in (a, b)\narguments = $(y) $(x)\nqueue x,y from rows\nqueue x,y from (\n7 8\n)";
    let draft = read(&[("j.sub", text), ("rows", "1, 2 3\n\n")]).unwrap();
    let all = Vec::from_iter(names(&draft).iter().map(|name| node(&draft, name).arguments.join(" ")));
    assert_eq!(all, ["0 a", "1 a", "2 b", "3 b", "2 3 1", "8 7"]);
}

#[test]
fn only_appended_variables_override_the_description() {
    let text = "JOB A s\nJOB B s\nJOB C s\nVARS A n=\"2\"\nVARS B APPEND n=\"3\"\nVARS C APPEND n=\"4\"";
    let draft = read(&[("a.dag", text), ("s", "n = 1\nexecutable = /bin/a\nrequest_cpus = $(n)\nqueue")]).unwrap();
    assert_eq!(["A", "B", "C"].map(|name| node(&draft, name).resources.cores.unwrap().0), [1, 3, 4]);
}

#[test]
fn files_pass_through_the_workflows_folder() {
    let description = "executable = run\ninitialdir = w\ntransfer_input_files = ../in/x, https://u:p@host/y\n\
        transfer_output_remaps = \"z = ../z2\"\nerror = ../logs/e\nqueue";
    let draft = read(&[("a.dag", "JOB A e.sub\nJOB B s DIR d\nPARENT A CHILD B"), ("d/s", description), ECHO]).unwrap();
    let (b, sources) = (node(&draft, "B"), &draft.node_sources[1]);
    let sent = Vec::from_iter(sources.iter().map(|it| (it.path.as_str(), it.local.to_str().unwrap(), it.optional)));
    assert_eq!(sent, [("x", "d/in/x", true), ("run", "d/run", true)]);
    assert_eq!(b.inputs[0], Input::Inherited { path: "x".parse().ok(), from: "d/in/x".parse().ok() });
    assert_eq!((b.remote_uris().next(), &*draft.credentials[0].password), (Some("https://u@host/y"), "p"));
    let landings = ["z", "e", "new"].map(|file| b.landing(&file.parse().unwrap()).unwrap().to_string());
    assert_eq!((landings, b.changes), (["d/z2", "d/logs/e", "d/w/new"].map(String::from), Changes::TopLevel));
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_line() {
    for (line, cause) in [
        ("requirements = (OpSys == \"LINUX\") && HasGluster", "requirement HasGluster"),
        ("universe = grid", "grid universe"),
        ("request_memory = MemoryUsage * 2", "a size"),
        ("arguments = \"'a\"", "single quote"),
        ("arguments = $ENV(HOME)", "$ENV(HOME) is not supported"),
        ("arguments = $$(OpSys)", "matchmaker"),
        ("transfer_input_files = a/x, b/x", "would both be x"),
        ("transfer_output_files = ../x", "leaves the job's folder"),
        ("queue 1000001", "at most 1000000"),
        ("queue matching *.txt", "not supported"),
        ("if defined x", "\"if\" is not supported"),
    ] {
        assert_refused(lone(line), None, 2, cause);
    }
    let doubling: String = (0..40).map(|it| format!("m{it} = $(m{0})$(m{0})\n", it + 1)).collect();
    let text = format!("arguments = $(m0)\n{doubling}m40 = {}", "x".repeat(1000));
    assert_refused(lone(&text), None, 2, "longer than 1 MiB");
}
