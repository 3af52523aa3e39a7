//! Parameter sweeps.
//!
//! The job is read once, with placeholders for its parameters. Where a value decides more than a text, such as a number of
//! cores or which file is sent, it is read once for each such value, and the members become a workflow with no edges.
//! Members with unusual values are also read in full, which finds faults at their lines and shows that placeholders will do.

mod parameter;
mod plan;
mod series;

use std::cell::Cell;
use std::collections::HashMap;

use gridcoop_model::{Array, JobSpec, Node, Span, Sweep, Workflow, limits, placeholder};
use parameter::Parameter;
use plan::Plan;

use super::{Description, credentials};
use crate::xml::{Document, Element};
use crate::{Draft, Refusal};

/// Keeps a small file from taking hours or gigabytes to read. It counts bytes of the file, each time that they are gone over.
struct Budget<'a> {
    sweep: Element<'a>,
    left: Cell<usize>,
    job_bytes: usize,
}

impl Budget<'_> {
    const BYTES: usize = 1 << 30;

    fn spend(&self, bytes: usize) -> Result<(), Refusal> {
        let left = self.left.get().checked_sub(bytes);
        self.left
            .set(left.ok_or_else(|| self.sweep.refuse("makes too many different jobs; split it into several files"))?);
        Ok(())
    }

    fn spend_on_job(&self) -> Result<(), Refusal> {
        self.spend(self.job_bytes)
    }

    fn spend_on_search(&self) -> Result<(), Refusal> {
        self.spend(self.sweep.file_bytes())
    }
}

/// The job, swept if the document has a sweep. `shares` is the number of alternatives that are read.
pub(super) fn read<'a>(
    document: &'a Document<'a>,
    description: Description<'a>,
    shares: usize,
) -> Result<Draft, Refusal> {
    let root = document.root();
    if let Some(stray) = description.parts().flat_map(Element::peek_deep).find(|element| element.is("Sweep")) {
        return Err(stray.refuse("belongs after the JobDescription, not inside it; move it there"));
    }
    if let Some(foreign) = root.peek().find(|element| element.name() == "Sweep" && !element.is("Sweep")) {
        return Err(foreign.refuse("must be in the namespace \"http://schemas.ogf.org/jsdl/2009/03/sweep\""));
    }
    let Some(first) = root.children("Sweep").next() else { return description.job() };
    let job_bytes = description.parts().map(Element::bytes).sum();
    let budget = Budget { sweep: first, left: Cell::new(Budget::BYTES / shares), job_bytes };
    let mut plan = Plan { document, description, budget, parameters: Vec::new(), defaults: Vec::new() };
    let levels = plan.levels(root, &[])?;
    let sweep = Sweep::new(plan.defaults.clone(), levels).map_err(|cause| first.blame(cause))?;
    // Only the first member gives warnings, or each would come many times over.
    member(&plan, &sweep, 0)?;
    let mut draft = document.quietly(|| members(&plan, &sweep))?;
    draft.spec.array = Some(sweep.array().map_err(|cause| first.blame(cause))?);
    draft.spec.validate().map_err(|cause| first.blame(cause))?;
    Ok(draft)
}

fn member(plan: &Plan, sweep: &Sweep, position: u32) -> Result<Draft, Refusal> {
    plan.job_with(&sweep.values(position)).map_err(|refusal| Refusal {
        message: format!("{} (in member {} of the sweep)", refusal.message, position + 1),
        ..refusal
    })
}

fn members(plan: &Plan, sweep: &Sweep) -> Result<Draft, Refusal> {
    let is_fixed =
        |(parameter, _): &(Parameter, _)| matches!(parameter, Parameter::Text { holds_placeholder: false, .. });
    let mut fixed: Vec<bool> = plan.parameters.iter().map(is_fixed).collect();
    if let Ok(Draft { sources, .. }) = plan.job_with(&partly(sweep.values(0), &fixed)) {
        let sent: String = sources.iter().flat_map(|source| [source.path.as_str(), &source.uri]).collect();
        fixed.iter_mut().enumerate().for_each(|(number, fixed)| *fixed |= sent.contains(&placeholder(number)));
    }
    let mut placeholders_do = true;
    for position in sweep.sample(is_unusual) {
        let (whole, values) = (member(plan, sweep, position)?, sweep.values(position));
        let template = plan.job_with(&partly(values.clone(), &fixed));
        placeholders_do &= template.is_ok_and(|template| {
            (&template.sources, &template.credentials) == (&whole.sources, &whole.credentials)
                && filled(template.spec, values) == filled(whole.spec, Vec::new())
        });
    }
    if !placeholders_do {
        fixed.fill(true);
    }
    if fixed.contains(&true) {
        return expand(plan, sweep, &fixed);
    }
    let mut draft = plan.job_with(&partly(sweep.values(0), &fixed))?;
    draft.spec.sweep = Some(sweep.clone());
    Ok(draft)
}

/// Whether a value could do more to a path or URI than a number does.
fn is_unusual(value: &str) -> bool {
    value.len() > 64
        || value.chars().all(|c| c == '.')
        || !value.chars().all(|c| c.is_ascii_alphanumeric() || "+-_.".contains(c))
}

/// Placeholders, but for the values that are fixed.
fn partly(values: Vec<String>, fixed: &[bool]) -> Vec<String> {
    values.into_iter().enumerate().map(|(at, value)| if fixed[at] { value } else { placeholder(at) }).collect()
}

/// The job as the gridqueue would fill it in.
fn filled(job: JobSpec, values: Vec<String>) -> Option<JobSpec> {
    let nodes = vec![Node { name: job.name.clone().unwrap_or_default(), values, ..Node::default() }];
    let workflow = Some(Workflow { jobs: vec![job], nodes, ..Workflow::default() });
    let array = Array::new(vec![Span { first: 1, last: 1, step: 1 }], None).ok();
    JobSpec { workflow, array, ..JobSpec::default() }.member(1).ok()
}

fn expand(plan: &Plan, sweep: &Sweep, fixed: &[bool]) -> Result<Draft, Refusal> {
    let element = plan.budget.sweep;
    if sweep.count() as usize > limits::NODES {
        return Err(element.refuse(format!(
            "changes resources, servers or local files, and so may have at most {} members; split it",
            limits::NODES
        )));
    }
    let (mut draft, mut workflow, mut known) = (Draft::default(), Workflow::default(), HashMap::new());
    for position in 0..sweep.count() {
        let values = sweep.values(position);
        plan.budget.spend(values.iter().map(|value| value.len() + size_of::<String>()).sum())?;
        let key = partly(values.clone(), fixed);
        let job = *known.entry(key.clone()).or_insert(workflow.jobs.len());
        if job == workflow.jobs.len() {
            let read = plan.job_with(&key).or_else(|refusal| member(plan, sweep, position).and(Err(refusal)))?;
            for credential in read.credentials {
                credentials::add(&mut draft.credentials, credential, element)?;
            }
            draft.origins.extend(read.origins);
            draft.node_sources.push(read.sources);
            workflow.jobs.push(read.spec);
        }
        let name = workflow.jobs[job].name.clone().map_or_else(
            || (position + 1).to_string(),
            |name| values.iter().enumerate().fold(name, |name, (at, value)| name.replace(&placeholder(at), value)),
        );
        workflow.nodes.push(Node { name, job: job as u32, values, category: None });
    }
    let first = &workflow.jobs[0];
    draft.spec.name = Some(if first.name.is_some() { workflow.nodes[0].name.clone() } else { "sweep".into() });
    draft.spec.workflow = Some(workflow);
    Ok(draft)
}
