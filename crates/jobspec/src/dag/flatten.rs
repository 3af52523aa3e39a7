//! Makes one workflow of a DAG, its splices and sub-DAGs, and the nodes that are several jobs.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem;

use gridcoop_model::{Array, Edges, JobSpec, Node, Span, Workflow, limits};

use super::files::Situation;
use super::graph::{Body, Declared, Graph, too_many};
use super::jobs::{Jobs, Plan, Request};
use super::macros::Value;
use super::reader::Reader;
use super::settings::Conduct;
use super::text::At;
use crate::{Draft, Refusal};

/// The nodes that begin a part of the workflow, and those that end it.
#[derive(Default)]
struct Ends {
    first: Vec<u32>,
    last: Vec<u32>,
}

/// What a DAG file takes from the one that names it.
#[derive(Clone, Copy, Default)]
struct Outer<'a> {
    prefix: &'a str,
    /// How much of `prefix` is a sub-DAG's, which its nodes do not see in `$(JOB)`.
    hidden: usize,
    priority: i64,
    follows: bool,
}

struct Flattener<'a> {
    reader: &'a Reader<'a>,
    jobs: Jobs,
    workflow: Workflow,
    priorities: Vec<i64>,
    /// Each one's position among the throttles, and whether its limit is set.
    categories: HashMap<String, (u32, bool)>,
}

pub(super) fn draft(title: &str, graph: &Graph, reader: Reader) -> Result<Draft, Refusal> {
    let (jobs, workflow, priorities, categories) = Default::default();
    let mut flattener = Flattener { reader: &reader, jobs, workflow, priorities, categories };
    flattener.graph(graph, Outer::default())?;
    let Flattener { jobs, mut workflow, priorities, .. } = flattener;
    if workflow.nodes.is_empty() {
        return Err(Refusal::of_file("every node is marked DONE, so nothing is left to run"));
    }
    sort(&mut workflow, &priorities);
    workflow.jobs = jobs.specs;
    let members = Span { first: 1, last: workflow.nodes.len() as u32, step: 1 };
    let array = Some(Array::new(vec![members], graph.max_live).map_err(Refusal::of_file)?);
    let spec = JobSpec { name: Some(title.into()), array, workflow: Some(workflow), ..JobSpec::default() };
    spec.validate().map_err(Refusal::of_file)?;
    Ok(Draft {
        spec,
        node_sources: jobs.sources,
        credentials: jobs.credentials,
        warnings: reader.into_warnings(),
        ..Draft::default()
    })
}

fn sort(workflow: &mut Workflow, priorities: &[i64]) {
    let mut order: Vec<usize> = (0..priorities.len()).collect();
    order.sort_by_key(|old| Reverse(priorities[*old]));
    let mut moved = vec![0; order.len()];
    (0..).zip(&order).for_each(|(new, old)| moved[*old] = new);
    workflow.nodes = order.iter().map(|old| mem::take(&mut workflow.nodes[*old])).collect();
    let ends = workflow.edges.iter_mut().flat_map(|edges| edges.parents.iter_mut().chain(&mut edges.children));
    ends.chain(&mut workflow.last).for_each(|node| *node = moved[*node as usize]);
}

impl Flattener<'_> {
    fn graph(&mut self, graph: &Graph, outer: Outer) -> Result<Ends, Refusal> {
        for (category, most) in graph.throttles.iter().rev() {
            self.reader.spend(100, &graph.nodes[0].at)?;
            self.category(category, outer, Some(*most));
        }
        let (mut is_child, mut is_parent) = (vec![false; graph.nodes.len()], vec![false; graph.nodes.len()]);
        for edges in &graph.edges {
            edges.children.iter().for_each(|child| is_child[*child as usize] = true);
            edges.parents.iter().for_each(|parent| is_parent[*parent as usize] = true);
        }
        let (mut parts, mut whole) = (Vec::new(), Ends::default());
        for (position, node) in graph.nodes.iter().enumerate() {
            let (is_last, before) = (graph.last == Some(position), self.priorities.len());
            let parents = match &node.body {
                Body::Submit(it) if it.names_parents && (is_child[position] || !outer.follows) => {
                    self.parents(graph, position as u32, outer)?
                }
                _ => None,
            };
            let follows = outer.follows || is_child[position] || is_last;
            let ends = if node.done { Ends::default() } else { self.node(node, parents, Outer { follows, ..outer })? };
            if is_last {
                if self.priorities.len() != before + 1 {
                    return Err(node.at.refuse("the FINAL node must be one job"));
                }
                self.workflow.last = Some(before as u32);
            }
            whole.first.extend(ends.first.iter().filter(|_| !is_child[position]));
            whole.last.extend(ends.last.iter().filter(|_| !is_parent[position]));
            parts.push(ends);
        }
        for (edges, at) in graph.edges.iter().zip(&graph.edge_lines) {
            let gather = |nodes: &[u32], end: fn(&Ends) -> &[u32]| {
                let ends = || nodes.iter().map(|node| end(&parts[*node as usize]));
                self.reader
                    .spend(ends().map(|ends| 16 + 16 * ends.len()).sum(), at)
                    .map(|()| ends().flatten().copied().collect())
            };
            let (parents, children) =
                (gather(&edges.parents, |it| &it.last)?, gather(&edges.children, |it| &it.first)?);
            self.link(parents, children);
        }
        Ok(whole)
    }

    fn link(&mut self, mut parents: Vec<u32>, mut children: Vec<u32>) {
        for nodes in [&mut parents, &mut children] {
            nodes.sort_unstable();
            nodes.dedup();
        }
        if !parents.is_empty() && !children.is_empty() {
            self.workflow.edges.push(Edges { parents, children });
        }
    }

    /// Their names, unless one is a splice.
    fn parents(&self, graph: &Graph, child: u32, outer: Outer) -> Result<Option<String>, Refusal> {
        self.reader.spend(graph.edges.iter().map(|it| 8 + it.children.len()).sum(), &graph.nodes[child as usize].at)?;
        let parents =
            graph.edges.iter().filter(|edges| edges.children.contains(&child)).flat_map(|edges| &edges.parents);
        let names = parents.map(|parent| &graph.nodes[*parent as usize]).map(|parent| {
            (!matches!(parent.body, Body::Splice(_)))
                .then(|| format!("{}{}", &outer.prefix[outer.hidden..], parent.name))
        });
        Ok(names.collect::<Option<Vec<_>>>().map(|names| names.join(",")))
    }

    /// The first limit counts, which is the outermost. A name with `+` in front is common to all splices.
    fn category(&mut self, name: &str, outer: Outer, most: Option<u32>) -> u32 {
        let prefix = if name.starts_with('+') { &outer.prefix[..outer.hidden] } else { outer.prefix };
        let throttles = &mut self.workflow.throttles;
        let (position, is_set) = self.categories.entry(format!("{prefix}{name}")).or_insert_with(|| {
            throttles.push(limits::NODES as u32);
            (throttles.len() as u32 - 1, false)
        });
        if let Some(most) = most.filter(|_| !*is_set) {
            (throttles[*position as usize], *is_set) = (most.min(limits::NODES as u32), true);
        }
        *position
    }

    fn add(&mut self, node: Node, priority: i64, at: &At) -> Result<u32, Refusal> {
        if self.priorities.len() == limits::NODES {
            return Err(too_many(at));
        }
        if node.name.len() > limits::NAME_BYTES {
            return Err(at.refuse(format!(
                "a node's name, with those of its splices, may have at most {} bytes",
                limits::NAME_BYTES
            )));
        }
        self.workflow.nodes.push(node);
        self.priorities.push(priority);
        Ok(self.priorities.len() as u32 - 1)
    }

    fn node(&mut self, node: &Declared, parents: Option<String>, outer: Outer) -> Result<Ends, Refusal> {
        let (name, at, settings) = ([outer.prefix, &node.name].concat(), &node.at, &node.settings);
        let priority = outer.priority + i64::from(settings.priority);
        let own_name = &name[outer.hidden..];
        let mut values = vec![Value { name: "job", text: own_name.into(), appended: false }];
        values.extend(settings.variables.iter().map(|it| Value {
            name: &it.name,
            text: it.value.as_str().into(),
            appended: it.appended,
        }));
        values.extend(parents.map(|text| Value { name: "+dagparentnodenames", text: text.into(), appended: false }));
        let situation =
            Situation { folder: node.folder.clone(), follows: outer.follows, conduct: settings.conduct.clone() };
        let request = Request { values: &values, situation: &situation, at, reader: self.reader };
        if let Body::Splice(inner) = &node.body {
            self.reader.spend(100 + name.len(), at)?;
            return self.graph(inner, Outer { prefix: &format!("{name}+"), ..outer });
        }
        let plan = Plan::of(&node.body, request)?;
        if self.priorities.len() + plan.count() > limits::NODES {
            return Err(too_many(at));
        }
        if plan.count() > 1 || matches!(node.body, Body::Subdag(_)) {
            return self.group(node, &name, &plan, request, Outer { priority, ..outer });
        }
        let category = settings.category.as_ref().map(|category| self.category(category, outer, None));
        let made = self.jobs.nodes(&node.body, &plan, request)?.remove(0);
        let position = self.add(Node { name: name.clone(), category, ..made }, priority, at)?;
        Ok(Ends { first: vec![position], last: vec![position] })
    }

    /// Several jobs for one node. Its scripts must run once, so each becomes a node.
    fn group(
        &mut self,
        node: &Declared,
        name: &str,
        plan: &Plan,
        request: Request,
        outer: Outer,
    ) -> Result<Ends, Refusal> {
        let (at, conduct) = (&node.at, &request.situation.conduct);
        if conduct.skip_on.is_some() && conduct.pre.is_some() {
            return Err(at.refuse("PRE_SKIP cannot skip a sub-DAG or a node of several jobs; give it to a single job"));
        }
        let bare = Conduct { pre: None, post: None, ..conduct.clone() };
        let situation = |follows| Situation { folder: node.folder.clone(), follows, conduct: bare.clone() };
        let (before, during, after) =
            (situation(outer.follows), situation(outer.follows || conduct.pre.is_some()), situation(true));
        let script = |this: &mut Self, line: &Option<_>, kind, status, situation| {
            let Some(line) = line else { return Ok(None) };
            let made = this.jobs.script(line, status, Request { situation, ..request })?;
            this.add(Node { name: format!("{name}.{kind}"), ..made }, outer.priority, at).map(Some)
        };
        let pre = script(self, &conduct.pre, "pre", None, &before)?;
        let mut ends = Ends::default();
        if let Body::Subdag(inner) = &node.body {
            if conduct.abort_on.is_some() {
                return Err(at.refuse(
                    "ABORT-DAG-ON cannot apply to a sub-DAG, which has no exit status here; give it to its nodes",
                ));
            }
            let has_variables = !node.settings.variables.is_empty();
            for (what, is_given) in [
                ("RETRY", conduct.retries > 0),
                ("CATEGORY", node.settings.category.is_some()),
                ("VARS", has_variables),
            ] {
                if is_given {
                    self.reader.warn(at.note(format!(
                        "{what} is ignored for a sub-DAG, whose nodes join this workflow; give it to them"
                    )));
                }
            }
            if let Some(aborting) = inner.nodes.iter().find(|it| it.settings.conduct.abort_on.is_some()) {
                self.reader
                    .warn(aborting.at.note("this node's ABORT-DAG-ON stops the whole workflow, not only its sub-DAG"));
            }
            let prefix = format!("{name}+");
            ends =
                self.graph(inner, Outer { prefix: &prefix, hidden: prefix.len(), follows: during.follows, ..outer })?;
        } else {
            let own_limit = if let Body::Foreign(it) = &node.body {
                it.draft.spec.array.as_ref().and_then(Array::max_live)
            } else {
                None
            };
            let category = match (&node.settings.category, own_limit) {
                (Some(_), Some(_)) => {
                    return Err(at.refuse("an array with a limit of its own cannot also have a CATEGORY; remove one"));
                }
                (Some(category), None) => Some(self.category(category, outer, None)),
                (None, most) => most.map(|_| self.category(&format!("{} ", node.name), outer, most)),
            };
            for (number, made) in
                self.jobs.nodes(&node.body, plan, Request { situation: &during, ..request })?.into_iter().enumerate()
            {
                ends.first.push(self.add(
                    Node { name: format!("{name}.{number}"), category, ..made },
                    outer.priority,
                    at,
                )?);
            }
            ends.last = ends.first.clone();
        }
        if let Some(pre) = pre {
            self.link(vec![pre], mem::replace(&mut ends.first, vec![pre]));
        }
        if let Some(post) = script(self, &conduct.post, "post", Some("0"), &after)? {
            self.reader
                .warn(at.note("the POST script of a sub-DAG or of several jobs runs only if all of them succeed"));
            self.link(mem::replace(&mut ends.last, vec![post]), vec![post]);
        }
        Ok(ends)
    }
}
