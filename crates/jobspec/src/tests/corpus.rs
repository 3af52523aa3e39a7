//! Other projects' JSDL files, which `COOP_CORPUS` points to.

use std::path::Path;
use std::{env, fs};

use gridcoop_model::JobSpec;

use super::*;

/// Each file's name, without its project's, and its bytes.
fn corpus() -> Option<Vec<(String, Vec<u8>)>> {
    let Some(folder) = env::var_os("COOP_CORPUS") else {
        assert!(env::var_os("CI").is_none(), "CI is set, so COOP_CORPUS must name the corpus's folder");
        eprintln!("skipped: COOP_CORPUS does not name the corpus's folder");
        return None;
    };
    let entries = fs::read_dir(Path::new(&folder).join("jsdl")).unwrap().map(Result::unwrap);
    let files: Vec<_> = entries
        .filter_map(|entry| {
            Some((entry.file_name().to_str()?.split_once("--")?.1.into(), fs::read(entry.path()).unwrap()))
        })
        .collect();
    assert!(!files.is_empty(), "the corpus has no JSDL files");
    Some(files)
}

#[test]
fn public_files_are_read_unchanged() {
    let Some(files) = corpus() else { return };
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
        let (_, bytes) = files.iter().find(|file| file.0 == name).expect(name);
        assert_eq!(read(bytes), Ok(Draft { spec, ..Draft::default() }), "{name}");
    }
}

#[test]
fn every_public_file_is_read_or_refused_at_the_element_that_is_named() {
    for (name, bytes) in corpus().unwrap_or_default() {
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
