//! One DAG file: its nodes, and which waits for which.

use std::collections::HashMap;
use std::rc::Rc;

use gridcoop_model::{Edges, limits};

use super::cycle;
use super::description::Description;
use super::foreign::Foreign;
use super::reader::Reader;
use super::settings::{self, Settings};
use super::text::{self, At, join, word};
use crate::Refusal;

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: Vec<Declared>,
    pub edges: Vec<Edges>,
    /// Where each of `edges` is written.
    pub edge_lines: Vec<At>,
    pub throttles: Vec<(String, u32)>,
    /// From a configuration file.
    pub max_live: Option<u32>,
    pub last: Option<usize>,
    /// Its nodes, with those of the files within it.
    pub size: usize,
    pub depth: usize,
}

pub(super) struct Declared {
    pub name: Rc<str>,
    pub at: At,
    pub body: Body,
    /// From the outermost DAG's folder.
    pub folder: Rc<str>,
    pub done: bool,
    pub settings: Rc<Settings>,
}

#[derive(Clone)]
pub(super) enum Body {
    /// The name of a file or a description, until every description is known.
    Named(Rc<str>),
    Noop,
    Submit(Rc<Description>),
    Foreign(Rc<Foreign>),
    Splice(Rc<Graph>),
    Subdag(Rc<Graph>),
}

impl Declared {
    pub(super) fn new(name: &str, at: At, body: Body, folder: Rc<str>) -> Self {
        Self { name: name.into(), at, body, folder, done: false, settings: Rc::default() }
    }
}

pub(super) fn too_many(at: &At) -> Refusal {
    at.refuse(format!("a workflow may have at most {} nodes; split it into several", limits::NODES))
}

/// Nodes are read first, because other lines may name them before they are declared.
#[derive(Default)]
struct Parser {
    graph: Graph,
    folder: Rc<str>,
    names: HashMap<Rc<str>, u32>,
    descriptions: HashMap<String, Rc<Description>>,
    later: Vec<(At, String)>,
    plain: Rc<Settings>,
}

impl Graph {
    pub(super) fn parse(text: &str, file: Option<&str>, folder: &str, reader: &mut Reader) -> Result<Self, Refusal> {
        let start = At { file: file.map(Rc::from), line: 1 };
        let mut parser = Parser { folder: folder.into(), ..Parser::default() };
        parser.scan(text, &start, reader)?;
        let Parser { mut graph, names, descriptions, later, .. } = parser;
        if graph.nodes.is_empty() {
            return Err(start.refuse("the DAG has no nodes; declare one with JOB NAME FILE"));
        }
        for (at, line) in later {
            settings::apply(&mut graph, &names, folder, &line, &at, reader)?;
        }
        cycle::refuse_any(&mut graph)?;
        for node in &mut graph.nodes {
            if let Body::Named(name) = &node.body {
                node.body = match descriptions.get(&**name) {
                    _ if node.done => Body::Noop,
                    Some(description) => Body::Submit(description.clone()),
                    None => reader.body(&node.folder, name, &node.at)?,
                };
            }
        }
        Ok(graph)
    }
}

impl Parser {
    fn scan(&mut self, text: &str, start: &At, reader: &mut Reader) -> Result<(), Refusal> {
        let mut lines = text::lines(text);
        while let Some((number, line)) = lines.next() {
            let (at, (keyword, rest)) = (start.on(number), word(&line));
            at.check_text(&line)?;
            let keyword = keyword.to_ascii_uppercase();
            let rest = match (&*keyword, word(rest)) {
                ("INCLUDE", (file, "")) if !file.is_empty() => {
                    let path = join(&self.folder, file);
                    let start = At { file: Some(path.as_str().into()), line: 1 };
                    reader.enter(&path, &at, |reader, text| self.scan(text, &start, reader))?;
                    continue;
                }
                ("INCLUDE", _) => return Err(at.refuse("write INCLUDE FILE")),
                ("SUBDAG", (external, rest)) if external.eq_ignore_ascii_case("EXTERNAL") => rest,
                ("SUBDAG", _) => return Err(at.refuse("write SUBDAG EXTERNAL NAME FILE")),
                ("JOB" | "NODE" | "FINAL" | "SPLICE" | "SUBMIT-DESCRIPTION" | "SUBMIT_DESCRIPTION", _) => rest,
                _ => {
                    self.later.push((at, line.into_owned()));
                    continue;
                }
            };
            let (name, rest) = word(rest);
            let (file, options) = word(rest);
            if file.is_empty() {
                return Err(at.refuse(format!("{keyword} needs a name and then a file")));
            }
            let closer =
                if file == "{" { Some("}".into()) } else { file.strip_prefix("@=").map(|tag| format!("@{tag}")) };
            let Some(closer) = closer else {
                self.declare(&keyword, name, Body::Named(file.into()), options, at, reader)?;
                continue;
            };
            let mut after = None;
            let inside = lines.by_ref().take_while(|(_, line)| {
                after = Some(word(line)).filter(|(first, _)| *first == closer).map(|(_, rest)| rest.to_owned());
                after.is_none()
            });
            let inside: Vec<_> = inside.collect();
            let after = after.ok_or_else(|| at.refuse(format!("this description is never closed with {closer}")))?;
            let description = Rc::new(Description::parse(inside.into_iter(), &at, true)?);
            if keyword.starts_with("SUBMIT") {
                self.descriptions.insert(name.into(), description);
            } else {
                self.declare(&keyword, name, Body::Submit(description), &format!("{options} {after}"), at, reader)?;
            }
        }
        Ok(())
    }

    fn declare(
        &mut self,
        keyword: &str,
        name: &str,
        body: Body,
        options: &str,
        at: At,
        reader: &mut Reader,
    ) -> Result<(), Refusal> {
        if name.contains('+') || ["PARENT", "CHILD", "ALL_NODES"].iter().any(|it| it.eq_ignore_ascii_case(name)) {
            return Err(
                at.refuse(format!("{name:?} cannot name a node: \"+\", PARENT, CHILD and ALL_NODES are reserved"))
            );
        }
        let (folder, settings) = (self.folder.clone(), self.plain.clone());
        let mut node = Declared { name: name.into(), at: at.clone(), body, folder, done: false, settings };
        let mut options = options.split_ascii_whitespace();
        while let Some(option) = options.next() {
            match &*option.to_ascii_uppercase() {
                "DIR" => {
                    node.folder =
                        join(&self.folder, options.next().ok_or_else(|| at.refuse("DIR needs a folder"))?).into()
                }
                "NOOP" if keyword != "SPLICE" => node.body = Body::Noop,
                "DONE" if keyword != "SPLICE" && keyword != "FINAL" => node.done = true,
                _ => return Err(at.refuse(format!("{option:?} is not an option of {keyword}"))),
            }
        }
        let (graph, mut size) = (&mut self.graph, 1);
        match (keyword, &node.body) {
            ("SPLICE" | "SUBDAG", Body::Named(file)) if !node.done => {
                let inner = reader.graph(&node.folder, file, &at)?;
                if let Some(last) = inner.last {
                    return Err(inner.nodes[last]
                        .at
                        .refuse("only the outermost DAG can have a FINAL node; move it there"));
                }
                if inner.max_live.is_some() {
                    reader.warn(at.note("only the outermost DAG's CONFIG limits how many jobs run"));
                }
                (size, graph.depth) = (inner.size, graph.depth.max(inner.depth + 1));
                node.body = if keyword == "SPLICE" { Body::Splice(inner) } else { Body::Subdag(inner) };
            }
            ("SPLICE" | "SUBDAG", Body::Submit(_)) => return Err(at.refuse(format!("{keyword} needs a DAG file"))),
            ("FINAL", _) if graph.last.is_some() => return Err(at.refuse("a DAG can have only one FINAL node")),
            ("FINAL", _) => graph.last = Some(graph.nodes.len()),
            ("JOB" | "NODE" | "SUBDAG", _) => {}
            _ => return Err(at.refuse(format!("write {keyword} NAME {{, then the description, then }}"))),
        }
        graph.size += size;
        if graph.size > limits::NODES {
            return Err(too_many(&at));
        }
        if let Some(earlier) = self.names.insert(node.name.clone(), graph.nodes.len() as u32) {
            let line = graph.nodes[earlier as usize].at.line;
            return Err(at.refuse(format!("the node {name} is already declared, on line {line}; rename one")));
        }
        graph.nodes.push(node);
        Ok(())
    }
}
