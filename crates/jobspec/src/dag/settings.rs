//! A DAG's lines that say something about nodes which it has declared.

use std::collections::HashMap;
use std::rc::Rc;

use gridcoop_model::Edges;

use super::graph::{Body, Graph};
use super::reader::Reader;
use super::text::{self, At, join, word};
use crate::Refusal;

#[derive(Clone, Default)]
pub(super) struct Settings {
    /// A later one overrides an earlier.
    pub variables: Vec<Rc<Variable>>,
    pub conduct: Conduct,
    pub priority: i32,
    pub category: Option<Rc<str>>,
}

/// What a node does around its program. A script is its whole command line.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Conduct {
    pub pre: Option<Rc<str>>,
    pub post: Option<Rc<str>>,
    pub skip_on: Option<i32>,
    pub retries: u32,
    pub unless_exit: Option<i32>,
    pub abort_on: Option<i32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
    /// It overrides the description's own value.
    pub appended: bool,
}

type Change = Box<dyn Fn(&mut Settings)>;

pub(super) fn apply(
    graph: &mut Graph,
    names: &HashMap<Rc<str>, u32>,
    folder: &str,
    line: &str,
    at: &At,
    reader: &Reader,
) -> Result<(), Refusal> {
    let find = |name: &str| {
        names.get(name).copied().ok_or_else(|| at.refuse(format!("no node is named {name:?}; declare it with JOB")))
    };
    let (keyword, rest) = word(line);
    let keyword = keyword.to_ascii_uppercase();
    match (&*keyword, word(rest)) {
        ("PARENT", _) => {
            let words: Vec<_> = rest.split_ascii_whitespace().collect();
            let middle = words.iter().position(|word| word.eq_ignore_ascii_case("CHILD"));
            let middle = middle.filter(|middle| (1..words.len() - 1).contains(middle));
            let middle = middle.ok_or_else(|| at.refuse("write PARENT NAME... CHILD NAME..."))?;
            let end = |name: &&str| match find(name)? {
                node if graph.last == Some(node as usize) => {
                    Err(at.refuse(format!("the FINAL node {name} can have no parent or child")))
                }
                node => Ok(node),
            };
            let ends = |names: &[&str]| names.iter().map(end).collect::<Result<Vec<_>, _>>();
            let edges = Edges { parents: ends(&words[..middle])?, children: ends(&words[middle + 1..])? };
            graph.edges.push(edges);
            graph.edge_lines.push(at.clone());
        }
        ("MAXJOBS", (category, most)) => match at.number("MAXJOBS", most)? {
            0 => return Err(at.refuse("MAXJOBS 0 would let no node of the category run")),
            most => graph.throttles.push((category.into(), most)),
        },
        ("DONE", (name, "")) => graph.nodes[find(name)? as usize].done = true,
        ("CONFIG", (file, "")) => configure(graph, &join(folder, file), at, reader)?,
        ("DOT" | "NODE_STATUS_FILE" | "JOBSTATE_LOG" | "SAVE_POINT_FILE", _) => {
            reader.warn(at.note(format!("{keyword} is ignored, and no such file is written; see \"coop status\"")));
        }
        ("SET_JOB_ATTR" | "ENV", _) => reader.warn(at.note(format!("{keyword} is ignored, as no DAGMan process runs"))),
        ("REJECT", _) => return Err(at.refuse("REJECT marks this DAG as one that must not run")),
        ("SERVICE" | "PROVISIONER" | "CONNECT" | "PIN_IN" | "PIN_OUT" | "DATA" | "WEAK", _) => {
            return Err(at.refuse(format!("{keyword} is not supported; use JOB, and PARENT with CHILD")));
        }
        _ => {
            let (name, change) = change(&keyword, rest, at, reader)?;
            if name.eq_ignore_ascii_case("ALL_NODES") {
                reader.spend(graph.nodes.len() * 16, at)?;
                for (position, node) in graph.nodes.iter_mut().enumerate() {
                    if graph.last != Some(position) && !matches!(node.body, Body::Splice(_)) {
                        let settings = Rc::make_mut(&mut node.settings);
                        let before = settings.variables.len();
                        change(settings);
                        reader.spend(16 * (settings.variables.len() - before), at)?;
                    }
                }
                return Ok(());
            }
            let node = &mut graph.nodes[find(name)? as usize];
            if let Body::Splice(_) = node.body {
                return Err(
                    at.refuse(format!("{keyword} cannot apply to the splice {name}; put it in the splice's file"))
                );
            }
            change(Rc::make_mut(&mut node.settings));
        }
    }
    Ok(())
}

/// The node that a line names, and what it does to it.
fn change<'a>(keyword: &str, text: &'a str, at: &At, reader: &Reader) -> Result<(&'a str, Change), Refusal> {
    let (name, rest) = word(text);
    let (first, more) = word(rest);
    let option = |label: &str| match word(more) {
        ("", _) => Ok(None),
        (given, value) if given.eq_ignore_ascii_case(label) => at.number::<i32>(label, value).map(Some),
        (given, _) => Err(at.refuse(format!("{given:?} is not an option of {keyword}; it takes {label}"))),
    };
    let change: Change = match keyword {
        "SCRIPT" => return script(text, at, reader),
        "VARS" => {
            let variables = variables(rest, at)?;
            Box::new(move |node| node.variables.extend(variables.iter().cloned()))
        }
        "RETRY" => {
            let retry = (at.number(keyword, first)?, option("UNLESS-EXIT")?);
            Box::new(move |node| (node.conduct.retries, node.conduct.unless_exit) = retry)
        }
        "ABORT-DAG-ON" | "ABORT_DAG_ON" => {
            let status = at.number(keyword, first)?;
            if option("RETURN")?.is_some() {
                reader.warn(at.note("RETURN is ignored: how an aborted workflow ends depends on its nodes alone"));
            }
            Box::new(move |node| node.conduct.abort_on = Some(status))
        }
        "PRE_SKIP" => {
            let status = at.number::<std::num::NonZeroI32>(keyword, rest)?.get();
            Box::new(move |node| node.conduct.skip_on = Some(status))
        }
        "PRIORITY" => {
            let priority = at.number(keyword, rest)?;
            Box::new(move |node| node.priority = priority)
        }
        "CATEGORY" if !first.is_empty() && more.is_empty() => {
            let category = Rc::<str>::from(first);
            Box::new(move |node| node.category = Some(category.clone()))
        }
        "CATEGORY" | "DONE" | "CONFIG" => return Err(at.refuse(format!("{keyword} has too few or too many words"))),
        _ => return Err(at.refuse(format!("{keyword:?} is not a DAG command; correct it, or start a comment with #"))),
    };
    Ok((name, change))
}

fn script<'a>(mut text: &'a str, at: &At, reader: &Reader) -> Result<(&'a str, Change), Refusal> {
    loop {
        let (kind, rest) = word(text);
        let (kind, (name, command)) = (kind.to_ascii_uppercase(), word(rest));
        let line = Some(Rc::<str>::from(command));
        match &*kind {
            "PRE" if !command.is_empty() => return Ok((name, Box::new(move |node| node.conduct.pre = line.clone()))),
            "POST" if !command.is_empty() => return Ok((name, Box::new(move |node| node.conduct.post = line.clone()))),
            "HOLD" => {
                reader.warn(at.note("a HOLD script never runs, as a job that fails is not held"));
                return Ok((name, Box::new(|_| ())));
            }
            "DEBUG" => reader.warn(at.note("DEBUG is ignored; see \"coop logs\"")),
            "DEFER" => reader.warn(at.note("DEFER is ignored, so that status fails the node; use RETRY")),
            _ => return Err(at.refuse("write SCRIPT PRE or SCRIPT POST, then the node, the program and its arguments")),
        }
        text = word(command).1;
    }
}

fn variables(text: &str, at: &At) -> Result<Vec<Rc<Variable>>, Refusal> {
    let malformed = || at.refuse("write VARS NODE name=\"value\", with \\\" for a quote and \\\\ for a backslash");
    let (first, after) = word(text);
    let is = |label: &str| first.eq_ignore_ascii_case(label) && !after.starts_with('=');
    let (mut rest, mut all) = (if is("APPEND") || is("PREPEND") { after } else { text }, Vec::new());
    while !rest.is_empty() || all.is_empty() {
        let (name, quoted) = rest.split_once('=').ok_or_else(malformed)?;
        let (name, mut value) = (name.trim(), String::new());
        let mut chars = quoted.trim_start().strip_prefix('"').ok_or_else(malformed)?.chars();
        loop {
            match chars.next().ok_or_else(malformed)? {
                '"' => break,
                '\\' if chars.as_str().starts_with(['"', '\\']) => value.extend(chars.next()),
                other => value.push(other),
            }
        }
        if !text::is_name(name) || name.to_ascii_lowercase().starts_with("queue") {
            return Err(at.refuse(format!(
                "{name:?} cannot name a variable; use letters, digits and _, and do not start with \"queue\""
            )));
        }
        all.push(Rc::new(Variable { name: name.into(), value, appended: is("APPEND") }));
        rest = chars.as_str().trim_start();
    }
    Ok(all)
}

fn configure(graph: &mut Graph, path: &str, at: &At, reader: &Reader) -> Result<(), Refusal> {
    for (line, setting) in text::lines(&text::decode(&reader.bytes(path, at)?)) {
        let at = At { file: Some(path.into()), line };
        let (name, value) = setting.split_once('=').unwrap_or((&setting, ""));
        match &*name.trim().to_ascii_uppercase() {
            name @ "DAGMAN_MAX_JOBS_SUBMITTED" => {
                graph.max_live = Some(at.number(name, value.trim())?).filter(|most| *most > 0)
            }
            name => reader.warn(at.note(format!("the setting {name} is ignored"))),
        }
    }
    Ok(())
}
