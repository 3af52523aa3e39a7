//! Other projects' JSDL files, which `COOP_CORPUS` points to.

use std::fs;

use super::*;

/// Each file's name and bytes, in the order of the names.
pub(super) fn files() -> Option<Vec<(String, Vec<u8>)>> {
    let entries = fs::read_dir(corpus_folder()?.join("jsdl")).unwrap().map(Result::unwrap);
    let mut files: Vec<(String, _)> =
        entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect();
    files.retain(|(name, _)| name.contains("--"));
    files.sort();
    Some(files)
}

/// How many members, inputs, outputs and warnings a job has, and its program; or where and why it is refused.
fn outcome(bytes: &[u8]) -> String {
    match read(bytes) {
        Ok(Draft { spec, sources, warnings, .. }) => {
            let first = spec.member(1).unwrap_or_else(|_| spec.clone());
            let program = first.application.as_deref().or(first.executable.split(' ').next()).unwrap();
            let (inputs, outputs) = (sources.len() + first.inputs.len(), first.outputs.len());
            let counts = format!("{} arguments, {inputs} in, {outputs} out", first.arguments.len());
            format!("{} of {program}, {counts}, {} warnings", spec.member_count(), warnings.len())
        }
        // What is between quotation marks is the file's own text.
        Err(refusal) => {
            refusal.to_string().split('"').step_by(2).collect::<Vec<_>>().join("…").split(';').next().unwrap().into()
        }
    }
}

#[test]
fn each_public_file_has_its_known_outcome() {
    let Some(files) = files() else { return };
    let found: Vec<String> = files.iter().map(|(name, bytes)| format!("{name}: {}", outcome(bytes))).collect();
    let known = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/corpus-outcomes.txt")).unwrap();
    let known: Vec<&str> = known.lines().collect();
    let changed: Vec<&str> = found.iter().map(String::as_str).filter(|line| !known.contains(line)).collect();
    assert!(changed.is_empty() && found.len() == known.len(), "these have changed:\n{}", changed.join("\n"));
}

#[test]
fn public_files_are_read_unchanged() {
    let Some(files) = files() else { return };
    let running = |executable: &str| JobSpec { executable: executable.into(), ..JobSpec::default() };
    for (name, spec) in [
        ("helloworld.jsdl", JobSpec { arguments: vec!["hello world".into()], ..running("/bin/echo") }),
        (
            "date_with_redirect.jsdl",
            JobSpec { stdout: "myout".parse().ok(), stderr: "myerr".parse().ok(), ..running("/bin/date") },
        ),
        ("non-zero-exit-code.jsdl", running("/bin/false")),
        ("ls-single-job.jsdl", JobSpec { name: Some("ls".into()), ..running("/bin/ls") }),
    ] {
        let (_, bytes) = files.iter().find(|file| file.0.ends_with(&format!("--{name}"))).expect(name);
        assert_eq!(read(bytes), Ok(Draft { spec, ..Draft::default() }), "{name}");
    }
}

#[test]
fn every_public_file_is_read_or_refused_at_the_element_that_is_named() {
    for (name, bytes) in files().unwrap_or_default() {
        match read(&bytes) {
            Ok(draft) => assert_eq!(draft.spec.validate(), Ok(()), "{name}"),
            Err(Refusal { line, message, .. }) => {
                let text = String::from_utf8_lossy(&bytes);
                let line = text.lines().nth(line.expect(&name) as usize - 1).expect(&name);
                let element = message.split([' ', ':']).next().unwrap();
                assert!(message.starts_with("the XML is malformed") || line.contains(element), "{name}: {message}");
            }
        }
    }
}
