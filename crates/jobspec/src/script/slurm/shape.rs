//! Slurm's requests for each task, core, GPU or node, as totals.

use gridcoop_model::Bytes;

use super::Settings;
use crate::Refusal;
use crate::script::request::{Request, narrow};
use crate::script::words::Setting;

/// A number, and the option that gave it.
type Count = Option<(u64, Setting)>;

pub(super) fn read(last: &mut Settings, request: &mut Request) -> Result<(), Refusal> {
    // Of a range of nodes, the fewest will do.
    let range = last.take("--nodes").map(|by| by.with(by.value.split('-').next().unwrap_or_default()));
    let (asked_nodes, asked_tasks) = (count(range)?, count(last.take("--ntasks"))?);
    let (per_node, per_task) = (count(last.take("--ntasks-per-node"))?, count(last.take("--cpus-per-task"))?);
    let nodes = match (&asked_nodes, &asked_tasks, &per_node) {
        (Some((nodes, by)), Some((tasks, _)), _) => Some((*nodes.min(tasks), by.clone())),
        (None, Some((tasks, _)), Some((each, by))) => Some((tasks.div_ceil(*each), by.clone())),
        _ => asked_nodes,
    };
    let node_count = or_one(&nodes);
    let tasks = asked_tasks.or(per_node.map(|(each, by)| (each * node_count, by)));
    let task_count = tasks.as_ref().map_or(node_count, |(tasks, _)| *tasks);
    if let Some((nodes, by)) = &nodes {
        request.set_nodes(by, *nodes)?;
    }
    if let Some((_, by)) = tasks.as_ref().or(nodes.as_ref()) {
        request.resources().tasks = Some(narrow(by, task_count)?);
    }
    gpus(last, request, node_count, task_count)?;
    let gpu_count = request.resources().gpus.map_or(0, u64::from);

    let wishes = [
        nodes,
        tasks,
        per_task.map(|(each, by)| (each * task_count, by)),
        count(last.take("--cpus-per-gpu"))?.map(|(each, by)| (each * gpu_count, by)),
        count(last.take("--mincpus"))?.map(|(each, by)| (each * node_count, by)),
    ];
    let cores = wishes.into_iter().flatten().filter(|(cores, _)| *cores > 0).max_by_key(|(cores, _)| *cores);
    if let Some((cores, by)) = &cores {
        request.set_cores(by, *cores)?;
    }

    let kinds = [("--mem", node_count), ("--mem-per-cpu", or_one(&cores)), ("--mem-per-gpu", gpu_count)];
    let given: Vec<_> = kinds.into_iter().filter_map(|(name, times)| Some((last.take(name)?, times))).collect();
    match given.as_slice() {
        [] => Ok(()),
        [(by, 0)] => Err(by.refuse("the job asks for no GPU; add --gpus, or use --mem")),
        [(by, times)] => request.set_memory(by, memory(by)?, *times),
        [(one, _), (other, _), ..] => Err(other.refuse(format!("it cannot go with {}; keep one", one.name))),
    }
}

fn count(setting: Option<Setting>) -> Result<Count, Refusal> {
    setting.map(|by| Ok((by.count()?.into(), by))).transpose()
}

fn or_one(count: &Count) -> u64 {
    count.as_ref().map_or(1, |(count, _)| *count)
}

fn gpus(last: &mut Settings, request: &mut Request, nodes: u64, tasks: u64) -> Result<(), Refusal> {
    for (name, times) in [("--gres", nodes), ("--gpus-per-node", nodes), ("--gpus-per-task", tasks), ("--gpus", 1)] {
        let Some(by) = last.take(name).filter(|by| !by.value.eq_ignore_ascii_case("none")) else { continue };
        let mut each = 0u64;
        for item in by.value.split(',') {
            let mut parts: Vec<&str> = item.trim_start_matches("gres/").split(':').collect();
            if name == "--gres" && parts.remove(0) != "gpu" {
                return Err(by.refuse(format!("{item:?} is one site's own; only gpu can be asked for, so remove it")));
            }
            let number = parts.pop_if(|part| name != "--gres" || part.parse::<i64>().is_ok());
            each += u64::from(by.with(number.unwrap_or("1")).number()?);
            if let Some(kind) = parts.first() {
                request
                    .warn(&by, format!("any GPU may be given; if it must be {kind}, add \"#COOP --feature {kind}\""));
            }
        }
        request.set_gpus(&by, each.saturating_mul(times))?;
    }
    Ok(())
}

/// In whole MiB, which a bare number counts.
fn memory(by: &Setting) -> Result<u64, Refusal> {
    let worth = |unit: &str| match unit.to_ascii_lowercase().as_str() {
        _ if by.value.contains('.') => None,
        "k" | "kb" => Some(1 << 10),
        "" | "m" | "mb" => Some(1 << 20),
        "g" | "gb" => Some(1 << 30),
        "t" | "tb" => Some(1 << 40),
        _ => None,
    };
    Ok(by.size(worth, "1500M or 4G")?.next_multiple_of(Bytes::MIB))
}
