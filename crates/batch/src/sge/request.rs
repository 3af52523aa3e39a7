//! Puts a job's amounts and the site's terms into this cell's words.

use gridcoop_model::{Bytes, Resources};

use super::SgeOptions;
use super::cell::{Cell, Complex, Per, extra};
use crate::{Refusal, Request};

const UNSTATED_MEMORY_A_CORE: u64 = Bytes::GIB;

/// Arguments for `qsub`.
#[derive(Debug, Default)]
pub(super) struct Wants {
    pub fixed: Vec<String>,
    /// Those that are compared with what a host measures.
    pub measured: Vec<String>,
}

pub(super) fn wants(request: &Request, cell: &Cell, options: &SgeOptions) -> Result<Wants, Refusal> {
    let (resources, terms, mut wants) = (&request.resources, &request.terms, Wants::default());
    let (environment, is_exact) = environment(resources, cell, options)?;
    let project = options.project.as_ref().or(terms.account.as_ref().filter(|name| cell.projects.contains(*name)));
    for (option, value) in [("-q", terms.partition.as_ref()), ("-A", terms.account.as_ref()), ("-P", project)] {
        wants.fixed.extend(value.into_iter().flat_map(|value| [option.into(), value.clone()]));
    }
    let cores = resources.footprint().cores.0.to_string();
    wants.fixed.extend(environment.into_iter().flat_map(|name| ["-pe".into(), name.into(), cores.clone()]));

    let mut list = Vec::from_iter(terms.qos.clone());
    list.extend(cell.takes_time.then(|| format!("h_rt={}", request.time.as_millis().div_ceil(1000).max(1))));
    list.extend(request.features.iter().map(|name| format!("{name}=true")));
    if resources.footprint().gpus > 0 {
        list.push(gpus(resources, cell.gpus.as_ref(), is_exact)?);
    }
    for complex in &cell.memory {
        let Some(memory) = memory(resources, complex, extra(complex, options)) else { continue };
        if complex.per == Per::Reading { wants.measured.extend(["-l".into(), memory]) } else { list.push(memory) }
    }
    if !list.is_empty() {
        wants.fixed.extend(["-l".into(), list.join(",")]);
    }
    Ok(wants)
}

/// Also says whether the job gets exactly the hosts that it asked for.
fn environment<'a>(
    resources: &Resources,
    cell: &'a Cell,
    options: &'a SgeOptions,
) -> Result<(Option<&'a str>, bool), Refusal> {
    let (nodes, cores) = (resources.node_count(), resources.footprint().cores.0);
    if cores == 1 {
        return Ok((None, true));
    }
    // A fixed number of slots a host that does not divide the job's would never be scheduled.
    let even = if cores % nodes == 0 { (cores / nodes).to_string() } else { "uneven".into() };
    let (chosen, key, rules) = match nodes {
        1 => (&options.threads_pe, "threads_pe", vec!["$pe_slots", &even]),
        _ => (&options.nodes_pe, "nodes_pe", vec![&even, "$round_robin", "$fill_up"]),
    };
    let suitable = || {
        let of_rule = |rule: &&str| cell.environments.iter().position(|it| it.rule == *rule);
        // Between the two rules that leave the number of hosts open, the cell's ranking decides.
        let best = of_rule(&rules[0]).or_else(|| rules[1..].iter().filter_map(of_rule).min())?;
        Some(cell.environments[best].name.as_str())
    };
    let name = chosen.as_deref().or_else(suitable).ok_or_else(|| {
        Refusal::Never(format!(
            "the queue has no parallel environment for {cores} slots on {nodes} host(s); the site can name one as {key}"
        ))
    })?;
    Ok((Some(name), nodes == 1 || cell.environments.iter().any(|it| it.name == name && it.rule == even)))
}

fn memory(resources: &Resources, complex: &Complex, extra: u64) -> Option<String> {
    let (cores, nodes) = (resources.footprint().cores.0, resources.node_count());
    // A job that does not ask for a consumable limit gets its default, and with a default of 0 no program can start.
    let must_ask = complex.limits_address_space() && !complex.has_default;
    let bytes = resources.memory.map(|bytes| bytes.0).or(must_ask.then(|| UNSTATED_MEMORY_A_CORE * u64::from(cores)))?;
    let total = bytes.saturating_add(extra.saturating_mul(nodes.into()));
    let shares = if complex.per == Per::Slot { cores } else { nodes };
    Some(format!("{}={}M", complex.name, total.div_ceil(shares.into()).div_ceil(Bytes::MIB)))
}

fn gpus(resources: &Resources, complex: Option<&Complex>, is_exact: bool) -> Result<String, Refusal> {
    let never = |why: &str| Err(Refusal::Never(why.into()));
    let Some(Complex { name, kind, per, .. }) = complex else {
        return never("Grid Engine counts no GPUs here; the site can name their complex as gpu");
    };
    let (gpus, cores) = (resources.footprint().gpus, resources.footprint().cores.0);
    match per {
        Per::Slot if gpus % cores == 0 => Ok(format!("{name}={}", gpus / cores)),
        Per::Slot if kind == "RSMAP" || !is_exact || gpus % resources.node_count() != 0 => {
            never("this site counts GPUs for each core; ask for a whole number of GPUs a core")
        }
        // Rounded down, for the shares must not add up to more than a host has.
        Per::Slot => Ok(format!("{name}={}", (f64::from(gpus) / f64::from(cores) * 1e6).floor() / 1e6)),
        Per::Job if resources.node_count() > 1 => never("this site can reserve GPUs only on a job's first host"),
        _ if !is_exact => never("this site counts GPUs for each host, and cannot fix the number of this job's hosts"),
        _ => Ok(format!("{name}={}", resources.per_node().gpus)),
    }
}

#[cfg(test)]
mod tests;
