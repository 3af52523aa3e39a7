use super::*;

fn argument(element: &str) -> (String, usize) {
    let Draft { mut spec, warnings, .. } = draft(&job(element, ""));
    (spec.arguments.remove(0), warnings.len())
}

#[test]
fn the_program_is_read() {
    let Draft { spec, warnings, .. } = draft(RENDER);
    assert_eq!((spec.name.as_deref(), spec.executable.as_str()), (Some("café scene"), "/bin/sh"));
    assert_eq!(spec.arguments, ["render.sh", "two words", ""]);
    assert_eq!(spec.environment, [("QUALITY".into(), "high".into())].into());
    assert_eq!((spec.stdin, spec.stdout, spec.stderr), (None, "render.out".parse().ok(), None));
    assert_eq!(warnings, []);
}

#[test]
fn an_argument_loses_its_layout_but_not_its_spaces() {
    assert_eq!(argument("<Argument>\n   -v\n  </Argument>"), ("-v".into(), 0));
    assert_eq!(argument("<Argument>\n  date\n  id\n</Argument>"), ("date\n  id".into(), 0));
    assert_eq!(argument("<Argument>, </Argument>"), (", ".into(), 1));
    assert_eq!(argument("<Argument> </Argument>"), (" ".into(), 1));
    assert_eq!(argument("<Argument xml:space='preserve'> a\n</Argument>"), (" a\n".into(), 0));
}

#[test]
fn paths_start_at_the_working_directory() {
    let posix = "<WorkingDirectory>./run/</WorkingDirectory><Output>out</Output><Error>../err</Error>";
    let staging = "<DataStaging><FileName>go</FileName><Source><URI>go</URI></Source></DataStaging>";
    let with_program = |program| draft(&job(posix, staging).replace("/bin/echo", program));
    let Draft { spec, sources, .. } = with_program("go");
    let paths = [spec.directory, spec.stdout, spec.stderr].map(|path| path.unwrap().to_string());
    assert_eq!((paths, sources[0].path.as_str()), (["run", "run/out", "err"].map(String::from), "run/go"));
    for (written, meant) in [("go", "./run/go"), ("../top", "./top"), ("python3", "python3"), ("/bin/ls", "/bin/ls")] {
        assert_eq!(with_program(written).spec.executable, meant);
    }
    assert_eq!(draft(&job("<WorkingDirectory>./</WorkingDirectory>", "")).spec.directory, None);
}

#[test]
fn what_the_program_cannot_be_given_is_refused() {
    for (posix, words) in [
        ("<Output>/tmp/out</Output>", "Output \"/tmp/out\" leaves the job's folder"),
        ("<Input>a/../../in</Input>", "Input \"a/../../in\" leaves"),
        ("<WorkingDirectory>/scratch</WorkingDirectory>", "WorkingDirectory \"/scratch\" leaves"),
        ("<Input>a</Input><Output>./a</Output>", "would be emptied"),
        ("<Executable>/bin/ls</Executable>", "already given on line 3"),
        ("<Argument filesystemName='DATA'>a</Argument>", "declare that in Resources"),
        ("<Argument>a <b>bold</b></Argument>", "takes text"),
        ("<Environment>1</Environment>", "needs a name"),
        ("<Environment name='A' value='1'/>", "between its tags"),
        ("<Environment name='A'>1</Environment><Environment name='A'>2</Environment>", "a second value"),
        ("<UserName>root</UserName>", "chooses the account"),
        (&format!("<Argument>{}</Argument>", "a".repeat(128 << 10)), "128 KiB"),
    ] {
        assert_refused(job(posix, ""), 4, words);
    }
    assert_refused(job("", "").replace("/bin/echo", "../echo"), 3, "leaves the job's folder");
    assert_refused(job(&format!("<Argument>{}</Argument>", "a".repeat(1000)).repeat(1100), ""), 3, "1 MiB");
}

#[test]
fn other_kinds_of_job_are_refused_by_name() {
    let plain = job("", "");
    assert_refused(plain.replace("POSIXApplication", "MPIApplication"), 3, "MPIApplication is not supported");
    let bare = plain.replace("/bin/echo", " ");
    assert_refused(&bare, 3, "names no program");
}

#[test]
fn nothing_is_dropped_without_a_warning() {
    let posix = "<Arguments>-v</Arguments><StackSizeLimit>1</StackSizeLimit><Input>in</Input>";
    let rest = "<Resources size='big'>fast<x:TotalCPUCount xmlns:x='urn:x'><x:a/></x:TotalCPUCount></Resources>";
    let draft = draft(&job(posix, rest).replace("/bin/echo", "/bin/echo hi"));
    assert_eq!(draft.spec.resources.cores, None);
    assert_warned(
        &draft,
        &[
            (3, "not as a command line"),
            (4, "StackSizeLimit is ignored"),
            (4, "no DataStaging supplies"),
            (4, "Arguments is ignored"),
            (6, "unknown attribute size"),
            (6, "text between its elements"),
            (6, "unknown extension, urn:x"),
        ],
    );
}
