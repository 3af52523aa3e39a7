//! Workflows: members that differ, and wait for each other.
//!
//! They share one folder, as DAGMan's nodes do: what a node brings back is there for later nodes to inherit.

use crate::text::{Invalid, invalid};
use crate::{JobSpec, limits};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Workflow {
    /// What the nodes run. Nodes that differ only in their values share one.
    pub jobs: Vec<JobSpec>,
    /// Of those that are ready, the earlier starts first.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edges>,
    /// How many nodes of each category may be live at once.
    pub throttles: Vec<u32>,
    /// The position of the node that runs when no other can, whatever became of them.
    pub last: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    /// A position in `jobs`.
    pub job: u32,
    /// For that job's placeholders.
    pub values: Vec<String>,
    /// A position in `throttles`.
    pub category: Option<u32>,
}

/// Every child waits for every parent to succeed. Both are positions in `nodes`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Edges {
    pub parents: Vec<u32>,
    pub children: Vec<u32>,
}

/// Which nodes are ready, as others succeed. Its size is that of the edges as written, not of their pairs.
#[derive(Debug, Clone)]
pub struct Readiness {
    /// For each group of edges, its parents that have yet to succeed.
    parents_left: Vec<u32>,
    /// For each node, its groups that are not yet satisfied.
    groups_left: Vec<u32>,
    /// Parents and their groups, sorted.
    memberships: Vec<(u32, u32)>,
}

impl Readiness {
    pub fn new(workflow: &Workflow) -> Self {
        let (mut groups_left, mut memberships) = (vec![0; workflow.nodes.len()], Vec::new());
        for (group, edges) in (0..).zip(&workflow.edges).filter(|(_, edges)| !edges.parents.is_empty()) {
            memberships.extend(edges.parents.iter().map(|parent| (*parent, group)));
            edges.children.iter().for_each(|child| groups_left[*child as usize] += 1);
        }
        memberships.sort_unstable();
        let parents_left = workflow.edges.iter().map(|edges| edges.parents.len() as u32).collect();
        Self { parents_left, groups_left, memberships }
    }

    /// Whether all its parents have succeeded.
    pub fn is_ready(&self, node: u32) -> bool {
        self.groups_left[node as usize] == 0
    }

    /// Gives the nodes that this makes ready. A node may succeed once.
    pub fn succeed(&mut self, workflow: &Workflow, node: u32) -> Vec<u32> {
        let mut ready = Vec::new();
        let from = self.memberships.partition_point(|(parent, _)| *parent < node);
        for (_, group) in self.memberships[from..].iter().take_while(|(parent, _)| *parent == node) {
            self.parents_left[*group as usize] -= 1;
            if self.parents_left[*group as usize] == 0 {
                for child in &workflow.edges[*group as usize].children {
                    self.groups_left[*child as usize] -= 1;
                    ready.extend((self.groups_left[*child as usize] == 0).then_some(*child));
                }
            }
        }
        ready
    }
}

impl Workflow {
    /// The nodes that could never start, because they lie on a cycle or after one.
    pub fn unreachable(&self) -> Vec<u32> {
        let (mut readiness, all) = (Readiness::new(self), 0..self.nodes.len() as u32);
        let mut ready: Vec<u32> = all.clone().filter(|node| readiness.is_ready(*node)).collect();
        while let Some(node) = ready.pop() {
            ready.extend(readiness.succeed(self, node));
        }
        all.filter(|node| !readiness.is_ready(*node)).collect()
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        if self.nodes.len() > limits::NODES {
            return Err(invalid!("a workflow may have at most {} nodes", limits::NODES));
        }
        let ends = || self.edges.iter().flat_map(|edges| edges.parents.iter().chain(&edges.children));
        let is_whole = |node: &Node| {
            (node.job as usize) < self.jobs.len() && node.category.is_none_or(|at| (at as usize) < self.throttles.len())
        };
        if !self.nodes.iter().all(is_whole) || ends().chain(&self.last).any(|at| *at as usize >= self.nodes.len()) {
            return Err(invalid!("the workflow refers to a job, node or category that it does not have"));
        }
        if self.throttles.contains(&0) || ends().any(|at| Some(*at) == self.last) {
            return Err(invalid!("a throttle must let one node run, and the last node can have no parent or child"));
        }
        if self.nodes.iter().any(|node| node.name.len() > limits::NAME_BYTES || node.name.contains('\0')) {
            return Err(invalid!("a node's name may have at most {} bytes, none of them NUL", limits::NAME_BYTES));
        }
        if let Some(node) = self.unreachable().first() {
            return Err(invalid!(
                "the node {:?} could never start, because of a cycle",
                self.nodes[*node as usize].name
            ));
        }
        self.jobs.iter().try_for_each(|job| match job {
            JobSpec { array: None, sweep: None, workflow: None, .. } if job.after.is_empty() => job.validate(),
            _ => Err(invalid!("a workflow's node is one plain job")),
        })
    }
}
