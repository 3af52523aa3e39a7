//! Puts a job's amounts and the site's terms into this cell's words.

use gridcoop_model::{Bytes, Resources};

use super::SgeOptions;
use super::cell::{Cell, Complex, Per, extra};
use crate::{Refusal, Request};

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
    for complex in cell.memory.iter().filter(|_| resources.footprint().memory.0 > 0) {
        let memory = memory(resources, complex, extra(complex, options));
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

fn memory(resources: &Resources, complex: &Complex, extra: u64) -> String {
    let total = resources.footprint().memory.0.saturating_add(extra.saturating_mul(resources.node_count().into()));
    let shares = if complex.per == Per::Slot { resources.footprint().cores.0 } else { resources.node_count() };
    format!("{}={}M", complex.name, total.div_ceil(shares.into()).div_ceil(Bytes::MIB))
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
mod tests {
    use std::time::Duration;

    use gridcoop_model::Cores;

    use super::super::cell::example;
    use super::*;
    use crate::Terms;

    fn request(cores: u32, nodes: u32, memory: u64, gpus: u32) -> Request {
        let (memory, gpus) = ((memory > 0).then_some(Bytes(memory)), Some(gpus));
        Request {
            attempt: "00000000-0000-0000-0000-000000000001".parse().unwrap(),
            resources: Resources { cores: Some(Cores(cores)), nodes: Some(nodes), memory, gpus, ..Default::default() },
            time: Duration::from_millis(60_001),
            features: Vec::new(),
            terms: Terms::default(),
            run_as: None,
            command: Vec::new(),
            log: "log".into(),
        }
    }

    fn asked(complexes: &str, request: &Request, options: &SgeOptions) -> String {
        let cell = example(complexes, "h_vmem=64G,m_mem_free=64G,gpu=4", options).unwrap();
        wants(request, &cell, options).map_or_else(|_| "never".into(), |it| [it.fixed, it.measured].concat().join(" "))
    }

    #[test]
    fn the_environment_is_chosen_by_its_rule() {
        let asked = |cores, nodes| asked("", &request(cores, nodes, 0, 0), &SgeOptions::default());
        assert_eq!(asked(1, 1), "-l h_rt=61");
        assert_eq!(asked(4, 1), "-pe shared 4 -l h_rt=61");
        assert_eq!(asked(8, 2), "-pe four 8 -l h_rt=61");
        assert_eq!(asked(9, 2), "-pe mpi 9 -l h_rt=61");
    }

    #[test]
    fn memory_is_divided_as_the_site_multiplies_it_and_rounded_up() {
        let (real, vmem) = ("m_mem_free m MEMORY <= YES YES 0 0", "h_vmem v MEMORY <= YES YES");
        for (complexes, end) in [
            ("", "61 -l mem_free=4097M"),
            (real, "61,m_mem_free=1025M"),
            ("m_mem_free m MEMORY <= YES HOST 0 0", "61,m_mem_free=4097M"),
            (&format!("{vmem} 0 0"), "61,h_vmem=1281M"),
            ("h_vmem v MEMORY <= YES JOB 0 0", "61,h_vmem=5121M"),
            (&format!("{real}\n{vmem} 0 0"), "61,m_mem_free=1025M"),
            (&format!("{real}\n{vmem} 1G 0"), "61,m_mem_free=1025M,h_vmem=1281M"),
        ] {
            let asked = asked(complexes, &request(4, 1, 4 * Bytes::GIB + 1, 0), &SgeOptions::default());
            assert!(asked.ends_with(end), "{complexes}: {asked}");
        }
    }

    #[test]
    fn a_job_reserves_its_gpus_exactly_or_is_refused() {
        for (kind, per, cores, nodes, end) in [
            ("INT", "YES", 2, 1, "gpu=1"),
            ("INT", "YES", 3, 1, "gpu=0.666666"),
            ("RSMAP", "YES", 3, 1, "never"),
            ("INT", "JOB", 4, 1, "gpu=2"),
            ("INT", "JOB", 8, 2, "never"),
            ("RSMAP", "HOST", 8, 2, "gpu=1"),
            ("RSMAP", "HOST", 6, 2, "never"),
            ("BOOL", "NO", 1, 1, "never"),
        ] {
            let asked =
                asked(&format!("gpu g {kind} <= YES {per} 0 0"), &request(cores, nodes, 0, 2), &SgeOptions::default());
            assert!(asked.ends_with(end), "{kind} {per} {cores}: {asked}");
        }
    }

    #[test]
    fn the_sites_terms_and_overrides_are_followed() {
        let [partition, qos, account] = ["all.q", "low", "lab"].map(|word| Some(word.to_owned()));
        let request =
            Request { terms: Terms { partition, qos, account, arguments: Vec::new() }, ..request(2, 1, 1, 0) };
        let options = SgeOptions { threads_pe: Some("omp".into()), memory: Some(Vec::new()), ..Default::default() };
        assert_eq!(asked("", &request, &options), "-q all.q -A lab -P lab -pe omp 2 -l low,h_rt=61");
        let misspelt = SgeOptions { gpu: Some("gup".into()), ..options };
        assert!(example("", "", &misspelt).unwrap_err().0.contains("\"gup\""));
    }
}
