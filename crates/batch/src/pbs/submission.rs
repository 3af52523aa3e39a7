//! What `qsub` is asked, and what its reply means.

use gridcoop_model::Bytes;

use super::{Dialect, values};
use crate::commands::Reply;
use crate::submitted::Submitter;
use crate::{Refusal, Request};

/// No second run, no mail, and no output to copy back, which would hold the nodes for as long as it failed.
const ALWAYS: [&str; 10] = ["-r", "n", "-m", "n", "-j", "oe", "-o", "/dev/null", "-S", "/bin/sh"];

pub(super) fn options(request: &Request, dialect: Dialect) -> Vec<String> {
    let mut options = ALWAYS.map(String::from).to_vec();
    // Otherwise qsub leaves a process behind, which makes later submissions for it.
    options.extend((dialect == Dialect::Pro).then(|| "-f".into()));
    let mut add = |option: &str, value: String| options.extend([option.into(), value]);
    add("-N", request.tag());
    add("-l", format!("walltime={}", values::walltime(request.time)));
    let amounts = if dialect == Dialect::Pro { select(request) } else { torque_nodes(request) };
    amounts.into_iter().for_each(|amount| add("-l", amount));
    let terms = &request.terms;
    terms.qos.iter().for_each(|qos| add("-l", format!("qos={qos}")));
    terms.partition.iter().for_each(|queue| add("-q", queue.clone()));
    terms.account.iter().for_each(|account| add("-A", account.clone()));
    options.extend(terms.arguments.iter().cloned());
    options
}

/// Words each group of nodes with as many cores, so that the groups add up to exactly the job's cores.
fn spread(request: &Request, group: impl Fn(u32, u32) -> String) -> String {
    let (nodes, cores) = (request.resources.node_count(), request.resources.footprint().cores.0);
    let groups = [(cores % nodes, cores / nodes + 1), (nodes - cores % nodes, cores / nodes)];
    Vec::from_iter(groups.into_iter().filter(|(count, _)| *count > 0).map(|(count, cores)| group(count, cores)))
        .join("+")
}

fn select(request: &Request) -> Vec<String> {
    let (node, is_mpi) = (request.resources.per_node(), request.resources.node_count() > 1);
    let tasks = request.resources.tasks.map(|tasks| tasks.div_ceil(request.resources.node_count()));
    let chunks = spread(request, |count, cores| {
        let mut chunk = vec![format!("{count}:ncpus={cores}")];
        let ranks = tasks.map(|tasks| tasks.min(cores)).or(is_mpi.then_some(cores));
        chunk.extend(ranks.map(|ranks| format!("mpiprocs={ranks}:ompthreads={}", cores / ranks)));
        chunk.extend((node.memory.0 > 0).then(|| format!("mem={}mb", node.memory.0.div_ceil(Bytes::MIB))));
        chunk.extend((node.gpus > 0).then(|| format!("ngpus={}", node.gpus)));
        chunk.extend(request.features.iter().map(|feature| format!("{feature}=True")));
        chunk.join(":")
    });
    [format!("select={chunks}")].into_iter().chain(is_mpi.then(|| "place=scatter".into())).collect()
}

fn torque_nodes(request: &Request) -> Vec<String> {
    let (gpus, memory) = (request.resources.per_node().gpus, request.resources.footprint().memory.0);
    let nodes = spread(request, |count, cores| {
        let mut group = vec![format!("{count}:ppn={cores}")];
        group.extend((gpus > 0).then(|| format!("gpus={gpus}")));
        group.extend(request.features.iter().cloned());
        group.join(":")
    });
    let memory = (memory > 0).then(|| format!("mem={}mb", memory.div_ceil(Bytes::MIB)));
    [format!("nodes={nodes}")].into_iter().chain(memory).collect()
}

const UNANSWERED: [&str; 6] =
    ["cannot connect", "timed out", "End of File", "Communication failure", "Protocol failure", "Premature end"];
/// "would exceed" is said of limits on all of a user's, group's or project's jobs together.
const NOT_NOW: [&str; 2] = ["Maximum number of jobs", "would exceed"];
const NEVER: [&str; 3] = [
    "violates queue and/or server resource limits",
    "exceeds queue resource limits",
    "rejected by all possible destinations",
];

pub(super) fn read(reply: &Reply) -> Result<String, Refusal> {
    Submitter { program: "qsub", is_job, unanswered: &UNANSWERED, not_now: &NOT_NOW, never: &NEVER }.job(reply)
}

/// `17.server`. Torque can be set to leave the server out.
fn is_job(line: &str) -> bool {
    let (number, server) = line.split_once('.').map_or((line, None), |(number, server)| (number, Some(server)));
    let is_host = |name: &str| {
        name.contains(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    number.parse::<u64>().is_ok() && server.is_none_or(is_host)
}
