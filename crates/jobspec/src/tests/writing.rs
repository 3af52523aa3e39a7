use std::io::Write;
use std::process::{Command, Stdio};

use gridcoop_model::Output;

use super::*;
use crate::write_jsdl;

fn array() -> JobSpec {
    JobSpec {
        executable: "./bin/go".into(),
        directory: "run".parse().ok(),
        arguments: [" <a> & \"b\"\r\n", "", "{task}"].map(Into::into).into(),
        stdout: "é{task}-{task}.out".parse().ok(),
        outputs: vec![Output::new("run/r{task}".parse().unwrap(), Some("https://h/r/{task}".into()))],
        array: "0-6:3,10".parse().ok(),
        ..JobSpec::default()
    }
}

/// Our own files, and every public one that is read.
fn drafts() -> Vec<Draft> {
    let public = corpus::files().unwrap_or_default().into_iter().filter_map(|(_, bytes)| read(&bytes).ok());
    let own = [draft(RENDER), draft(GRID), Draft { spec: array(), ..Draft::default() }];
    own.into_iter().chain(public).filter(|draft| draft.spec.workflow.is_none()).collect()
}

/// Its first members, with the paths of its local targets however they are spelt.
fn meaning(Draft { spec, sources, .. }: &Draft) -> impl PartialEq + std::fmt::Debug {
    let mut jobs = match &spec.array {
        None => vec![spec.clone()],
        Some(array) => array.indices().take(20).map(|index| spec.member(index).unwrap()).collect(),
    };
    for target in jobs.iter_mut().flat_map(|job| &mut job.outputs).flat_map(|output| &mut output.target) {
        *target = crate::local_path(target).map_or(target.clone(), |path| path.display().to_string());
    }
    (spec.member_count(), jobs, sources.iter().map(|it| (it.path.clone(), it.local.clone())).collect::<Vec<_>>())
}

#[test]
fn what_is_written_reads_back_as_the_same_job() {
    for before in drafts() {
        let (text, unsaid) = write_jsdl(&before.spec, &before.sources).unwrap();
        assert_eq!((meaning(&draft(&text)), unsaid), (meaning(&before), vec![]), "{text}");
    }
}

#[test]
fn what_is_written_is_valid_by_the_schemas() {
    let Some(corpus) = corpus_folder() else { return };
    let imports: String = [
        ("ggf.org/jsdl/2005/11/jsdl", "jsdl"),
        ("ggf.org/jsdl/2005/11/jsdl-posix", "jsdl-posix"),
        ("ogf.org/jsdl/2007/02/jsdl-spmd", "jsdl-spmd"),
        ("ogf.org/jsdl/2009/03/sweep", "sweep"),
        ("ogf.org/jsdl/2009/03/sweep/functions", "sweep-functions"),
        ("ogf.org/jsdl/2009/03/file-sweep", "file-sweep"),
    ]
    .map(|(name, file)| {
        format!(
            "<import namespace='http://schemas.{name}' schemaLocation='{}/jsdl-schemas/{file}.xsd'/>",
            corpus.display()
        )
    })
    .concat();
    let schema = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&schema, format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>{imports}</schema>")).unwrap();
    let lint = |text: &str| {
        let mut command = Command::new("xmllint");
        command.args(["--nonet", "--noout", "--schema"]).arg(schema.path()).arg("-");
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().unwrap().write_all(text.as_bytes())?;
        child.wait_with_output()
    };
    let Ok(wrong) = lint(&GRID.replace("step=", "stride=")) else {
        assert!(env::var_os("CI").is_none(), "CI is set, so xmllint must be installed");
        return eprintln!("skipped: xmllint is not installed");
    };
    assert!(!wrong.status.success());
    for Draft { spec, sources, .. } in drafts() {
        let text = write_jsdl(&spec, &sources).unwrap().0;
        let verdict = lint(&text).unwrap();
        assert!(verdict.status.success(), "{}{text}", String::from_utf8_lossy(&verdict.stderr));
    }
}

#[test]
fn what_jsdl_cannot_say_is_named() {
    let (_, unsaid) = write_jsdl(&JobSpec { private: true, array: "1-9%2".parse().ok(), ..array() }, &[]).unwrap();
    assert_eq!(unsaid, ["that the job is private", "how many members may run at once"]);
    assert!(
        write_jsdl(&JobSpec { arguments: vec!["\x1b".into()], ..array() }, &[]).unwrap_err().0.contains("XML cannot")
    );
}
