//! Finds a cycle, and says where it is written.

use std::collections::HashMap;
use std::mem;

use gridcoop_model::{Node, Workflow};

use super::graph::Graph;
use crate::Refusal;

pub(super) fn refuse_any(graph: &mut Graph) -> Result<(), Refusal> {
    let nodes = vec![Node::default(); graph.nodes.len()];
    let outline = Workflow { nodes, edges: mem::take(&mut graph.edges), ..Workflow::default() };
    let stuck = outline.unreachable();
    graph.edges = outline.edges;
    let Some(mut node) = stuck.first().copied() else { return Ok(()) };

    // Every stuck node has a stuck parent, so going from parent to parent must come round.
    let mut parents = HashMap::new();
    for (group, edges) in graph.edges.iter().enumerate() {
        if let Some(parent) = edges.parents.iter().find(|parent| stuck.binary_search(parent).is_ok()) {
            parents.extend(edges.children.iter().map(|child| (*child, (*parent, group))));
        }
    }
    let mut path = Vec::new();
    while let Some((parent, group)) = parents.remove(&node) {
        path.push((node, group));
        node = parent;
    }
    let cycle = &path[path.iter().position(|step| step.0 == node).unwrap_or_default()..];
    let names = [node].into_iter().chain(cycle.iter().rev().map(|step| step.0));
    let names: Vec<&str> = names.map(|node| &*graph.nodes[node as usize].name).collect();
    let closing = cycle.iter().map(|step| step.1).max().unwrap_or_default();
    let message = format!("these nodes wait for each other in a cycle: {}; remove a dependency", names.join(" -> "));
    Err(graph.edge_lines[closing].refuse(message))
}
