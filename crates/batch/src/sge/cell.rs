//! Reads `qconf`: how this site has named and counted what a job can ask for.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Footprint};

use super::SgeOptions;
use super::text::{Record, amount, limit, records};
use crate::Error;

const MEMORY: [&str; 9] =
    ["m_mem_free", "mem_free", "h_rss", "mem", "memory", "ram_free", "virtual_free", "h_data", "h_vmem"];
const GPUS: [&str; 6] = ["gpu", "gpus", "ngpus", "num_gpu", "gpu_card", "nvidia_gpus"];

/// What a request is multiplied by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Per {
    Slot,
    /// Taken from the first host alone.
    Job,
    Host,
    /// Nothing is taken: the request is compared with what each host measures.
    Reading,
}

#[derive(Debug, Clone)]
pub(super) struct Complex {
    pub name: String,
    /// `INT`, `MEMORY`, `BOOL`, `RSMAP` and so on.
    pub kind: String,
    pub per: Per,
    pub has_default: bool,
}

impl Complex {
    pub(super) fn limits_address_space(&self) -> bool {
        matches!(&*self.name, "h_vmem" | "s_vmem" | "h_data")
    }
}

/// A parallel environment.
#[derive(Debug)]
pub(super) struct Environment {
    pub name: String,
    /// `$pe_slots`, `$round_robin`, `$fill_up`, or the slots on each host.
    pub rule: String,
}

/// One queue on one host.
#[derive(Debug)]
pub(super) struct Instance {
    pub size: Footprint,
    pub features: BTreeSet<String>,
    pub max_time: Option<Duration>,
}

#[derive(Debug)]
pub(super) struct Cell {
    /// By `queue@host`.
    pub instances: HashMap<String, Instance>,
    /// The best first.
    pub environments: Vec<Environment>,
    pub memory: Vec<Complex>,
    pub gpus: Option<Complex>,
    pub takes_time: bool,
    pub projects: BTreeSet<String>,
}

impl Cell {
    pub(super) fn read(
        complexes: &str,
        instances: &str,
        hosts: &str,
        environments: &str,
        projects: &str,
        options: &SgeOptions,
    ) -> Result<Self, Error> {
        let (queues, hosts) = (records(instances, "qname"), records(hosts, "hostname"));
        let is_stocked =
            |name: &str| queues.iter().chain(&hosts).any(|it| it.setting("complex_values", name).is_some());
        let complexes: Vec<Complex> = complexes.lines().filter_map(|line| complex(line, is_stocked)).collect();
        let named = |name: &String| {
            let missing =
                format!("[bes.sge] names {name:?}, which jobs cannot ask for; \"qconf -sc\" lists what they can");
            complexes.iter().find(|it| it.name == *name).cloned().ok_or(Error(missing))
        };
        let counted = |names: &[&str]| -> Vec<Complex> {
            let found = names.iter().filter_map(|name| complexes.iter().find(|it| it.name.eq_ignore_ascii_case(name)));
            found.filter(|it| it.per != Per::Reading && is_stocked(&it.name)).cloned().collect()
        };
        let mut cell = Self {
            instances: HashMap::new(),
            environments: ranked(records(environments, "pe_name")),
            memory: match &options.memory {
                Some(names) => names.iter().map(named).collect::<Result<_, _>>()?,
                None => memory(counted(&MEMORY), &complexes),
            },
            gpus: options.gpu.as_ref().map(named).transpose()?.or_else(|| counted(&GPUS).into_iter().next()),
            takes_time: complexes.iter().any(|it| it.name == "h_rt"),
            projects: projects.split_whitespace().map(String::from).collect(),
        };
        let hosts: HashMap<&str, &Record> = hosts.iter().map(|host| (host.get("hostname"), host)).collect();
        for queue in &queues {
            let Some(host) = hosts.get(queue.get("hostname")) else { continue };
            let instance = cell.instance(queue, host, &complexes, options)?;
            cell.instances.insert(format!("{}@{}", queue.get("qname"), queue.get("hostname")), instance);
        }
        Ok(cell)
    }

    fn instance(
        &self,
        queue: &Record,
        host: &Record,
        all: &[Complex],
        options: &SgeOptions,
    ) -> Result<Instance, Error> {
        let settings = |name: &str| [queue, host].map(|it| it.setting("complex_values", name)).into_iter().flatten();
        let stock = |name: &str| settings(name).filter_map(amount).map(|amount| amount as u64).min();
        let slots = amount(queue.get("slots")).map(|slots| slots as u64).into_iter().chain(stock("slots")).min();
        let memory = self.memory.iter().filter_map(|it| Some(stock(&it.name)?.saturating_sub(extra(it, options))));
        let measured = host.setting("load_values", "mem_total").and_then(amount).map(|bytes| bytes as u64);
        let is_feature = |it: &&Complex| {
            let is_true = |value: &str| value.eq_ignore_ascii_case("true") || value == "1";
            it.kind == "BOOL" && it.per == Per::Reading && settings(&it.name).any(is_true)
        };
        Ok(Instance {
            size: Footprint {
                cores: Cores(slots.unwrap_or(0) as u32),
                memory: Bytes(memory.chain(measured).min().unwrap_or(0)),
                gpus: self.gpus.as_ref().and_then(|it| stock(&it.name)).unwrap_or(0) as u32,
            },
            features: all.iter().filter(is_feature).map(|it| it.name.clone()).collect(),
            max_time: limit(queue.get("h_rt"))?.into_iter().chain(limit(queue.get("s_rt"))?).min(),
        })
    }
}

/// The bytes that are added on each host to a request through this complex.
pub(super) fn extra(complex: &Complex, options: &SgeOptions) -> u64 {
    if complex.limits_address_space() { options.extra_address_space.0 } else { 0 }
}

/// One line of `qconf -sc`, if jobs may ask for it. Later lineages add columns at the end.
fn complex(line: &str, is_stocked: impl Fn(&str) -> bool) -> Option<Complex> {
    let [name, _, kind, _, "YES" | "FORCED", consumable, default, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_queue_limit = name.starts_with("h_") || name.starts_with("s_");
    let per = match consumable {
        _ if kind == "MEMORY" && !is_queue_limit && !is_stocked(name) => Per::Reading,
        "JOB" => Per::Job,
        "HOST" => Per::Host,
        // A queue's limits are multiplied by the slots even where they are not consumed.
        "NO" if !is_queue_limit => Per::Reading,
        _ => Per::Slot,
    };
    Some(Complex { name: name.into(), kind: kind.into(), per, has_default: amount(default).is_some_and(|it| it > 0.0) })
}

/// Each consumable is asked for, because its default would bind otherwise. With none, a host with enough free is chosen.
fn memory(counted: Vec<Complex>, all: &[Complex]) -> Vec<Complex> {
    if counted.is_empty() { all.iter().filter(|it| it.name == "mem_free").cloned().collect() } else { counted }
}

/// Those that are open to all come first, then those that can start and end processes on other hosts.
fn ranked(mut environments: Vec<Record>) -> Vec<Environment> {
    environments.retain(|it| it.get("slots") != "0");
    environments.sort_by_key(|it| {
        let is_usual = matches!(it.get("pe_name"), "smp" | "mpi");
        (!it.get("user_lists").is_empty(), !is_usual, it.get("control_slaves") != "TRUE")
    });
    let environment =
        |it: &Record| Environment { name: it.get("pe_name").into(), rule: it.get("allocation_rule").into() };
    environments.iter().map(environment).collect()
}

/// A host of 8 slots with this stock, in a cell with these complexes beside the usual ones.
#[cfg(test)]
pub(super) fn example(complexes: &str, stock: &str, options: &SgeOptions) -> Result<Cell, Error> {
    let complexes = format!("{complexes}\nh_rt h_rt TIME <= YES NO 0:0:0 0\nmem_free mf MEMORY <= YES NO 0 0");
    let queue = |host| format!("qname all.q\nhostname {host}\nslots 16\nh_rt 48:00:00\ns_rt INFINITY\n");
    let host = |host| format!("hostname {host}\ncomplex_values slots=8,{stock}\nload_values mem_total=64G\n");
    let environments = [("make", "$round_robin"), ("shared", "$pe_slots"), ("four", "4"), ("mpi", "$fill_up")]
        .map(|(name, rule)| format!("pe_name {name}\nallocation_rule {rule}\n"));
    let both = ["n1", "n2"];
    Cell::read(&complexes, &both.map(queue).concat(), &both.map(host).concat(), &environments.concat(), "lab", options)
}
