//! DAGMan's files and HTCondor's submit descriptions.
//!
//! `graph` and `description` parse each file once. `flatten` then turns the nested graphs into one workflow,
//! and asks `jobs` for what each node runs.

mod cycle;
mod description;
mod files;
mod flatten;
mod foreign;
mod graph;
mod jobs;
mod macros;
mod program;
mod reader;
mod requests;
mod settings;
#[cfg(test)]
mod tests;
mod text;
mod words;

use std::path::Path;
use std::rc::Rc;

use crate::{Draft, Open, Refusal};
use graph::{Body, Declared, Graph};
use reader::Reader;
use text::At;

pub(crate) fn recognises(name: &str, bytes: &[u8]) -> bool {
    let text = text::decode(bytes);
    is_dag(name, &text) || is_description(name, &text)
}

pub(crate) fn read(name: &str, bytes: &[u8], open: Open) -> Result<Draft, Refusal> {
    let (text, mut reader) = (text::decode(bytes), Reader::new(name, open));
    let title = Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or("job");
    if is_dag(name, &text) {
        let graph = Graph::parse(&text, None, "", &mut reader)?;
        return flatten::draft(title, &graph, reader);
    }
    let description = description::Description::parse(text::lines(&text), &At::default(), false)?;
    let node = Declared::new(title, At { file: None, line: 1 }, Body::Submit(Rc::new(description)), "".into());
    let mut draft = flatten::draft(title, &Graph { nodes: vec![node], ..Graph::default() }, reader)?;
    if draft.spec.member_count() == 1 && draft.spec.parts().all(|part| part.home.is_none()) {
        draft.spec = draft.spec.member(1).map_err(Refusal::of_file)?;
        draft.spec.environment.remove("COOP_TASK_ID");
        draft.sources = draft.node_sources.drain(..).flatten().collect();
    }
    Ok(draft)
}

fn is_dag(name: &str, text: &str) -> bool {
    let declares = |line: &str| {
        let (keyword, rest) = text::word(line);
        let (name, file) = text::word(rest);
        ["JOB", "NODE", "SPLICE", "SUBDAG", "FINAL"].contains(&&*keyword.to_ascii_uppercase())
            && !name.starts_with('=')
            && !file.is_empty()
    };
    name.to_ascii_lowercase().ends_with(".dag") || !is_script(text) && text::lines(text).any(|line| declares(&line.1))
}

fn is_description(name: &str, text: &str) -> bool {
    let queues = text::lines(text).any(|line| description::queue_statement(&line.1).is_some());
    let names_program =
        |line: &str| line.split_once('=').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case("executable"));
    let is_named_so = name.ends_with(".sub") || name.ends_with(".submit");
    !is_script(text) && (queues || is_named_so && text::lines(text).any(|line| names_program(&line.1)))
}

fn is_script(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    first.starts_with("#!") && !first.contains("condor_submit")
        || text.lines().any(|line| ["#SBATCH ", "#PBS ", "#$ -", "#COOP "].iter().any(|mark| line.starts_with(mark)))
}
