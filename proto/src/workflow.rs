//! Workflows on the wire.

use gridcoop_model::{Edges, Invalid, Node, Workflow};

use crate::v1;

impl From<&Workflow> for v1::Workflow {
    fn from(workflow: &Workflow) -> Self {
        let node = |Node { name, job, values, category }| v1::workflow::Node { name, job, values, category };
        let edges = |Edges { parents, children }| v1::workflow::Edges { parents, children };
        Self {
            jobs: workflow.jobs.iter().map(Into::into).collect(),
            nodes: workflow.nodes.iter().cloned().map(node).collect(),
            edges: workflow.edges.iter().cloned().map(edges).collect(),
            throttles: workflow.throttles.clone(),
            last: workflow.last,
        }
    }
}

impl TryFrom<v1::Workflow> for Workflow {
    type Error = Invalid;

    fn try_from(workflow: v1::Workflow) -> Result<Self, Invalid> {
        let node = |v1::workflow::Node { name, job, values, category }| Node { name, job, values, category };
        let edges = |v1::workflow::Edges { parents, children }| Edges { parents, children };
        Ok(Self {
            jobs: workflow.jobs.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
            nodes: workflow.nodes.into_iter().map(node).collect(),
            edges: workflow.edges.into_iter().map(edges).collect(),
            throttles: workflow.throttles,
            last: workflow.last,
        })
    }
}
