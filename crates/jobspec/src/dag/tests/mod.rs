mod corpus;
mod descriptions;
mod generated;
mod graphs;

use std::collections::BTreeSet;
use std::path::Path;

use gridcoop_model::{JobSpec, Workflow};

use crate::{Draft, Refusal};

const ECHO: (&str, &str) = ("e.sub", "executable = /bin/echo\narguments = $(JOB) $(x:none)\nqueue");

/// Reads the first file.
fn read(files: &[(&str, &str)]) -> Result<Draft, Refusal> {
    let open = |path: &Path| {
        let file = files.iter().find(|file| Path::new(file.0) == path);
        file.map(|file| file.1.as_bytes().to_vec()).ok_or("no such file".to_owned())
    };
    crate::read(files[0].0, files[0].1.as_bytes(), &open)
}

fn dag(text: &str) -> Result<Draft, Refusal> {
    read(&[("a.dag", text), ECHO])
}

fn workflow(draft: &Draft) -> &Workflow {
    draft.spec.workflow.as_ref().unwrap()
}

fn names(draft: &Draft) -> Vec<&str> {
    workflow(draft).nodes.iter().map(|node| &*node.name).collect()
}

/// With its late values as people see them.
fn node(draft: &Draft, name: &str) -> JobSpec {
    let position = names(draft).iter().position(|it| *it == name).expect(name);
    draft.spec.member(position as u32 + 1).unwrap().with_late(|late| Some(late.shown().into())).unwrap()
}

/// Each as `PARENT>CHILD`.
fn pairs(draft: &Draft) -> BTreeSet<String> {
    let (names, mut pairs) = (names(draft), BTreeSet::new());
    for edges in &workflow(draft).edges {
        for parent in &edges.parents {
            pairs
                .extend(edges.children.iter().map(|it| format!("{}>{}", names[*parent as usize], names[*it as usize])));
        }
    }
    pairs
}

#[track_caller]
fn assert_refused(result: Result<Draft, Refusal>, file: Option<&str>, line: u32, cause: &str) {
    let refusal = result.map(drop).expect_err(cause);
    assert!(refusal.message.contains(cause), "{refusal}");
    assert_eq!((refusal.file.as_deref(), refusal.line), (file.map(Path::new), Some(line)), "{refusal}");
}
