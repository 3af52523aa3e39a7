//! Gives a batch script what it expects of its own batch system, on whichever it runs.

mod variables;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use gridcoop_model::Dialect;

use self::variables::Facts;
use crate::spool::Order;
use crate::{sandbox, srun};

/// In the attempt's folder: `srun` and the lists of hosts.
pub(crate) const TOOLS: &str = "tools";
const HOSTS: &str = "hosts";
const NODE_FILE: &str = "nodefile";
const PE_HOST_FILE: &str = "pe_hostfile";

/// Whether the script's own batch system runs the job, and is within its reach.
fn is_at_home(order: &Order) -> bool {
    order.dialect == order.backend && order.sandbox.is_none()
}

/// Writes the files, before any step.
pub(crate) fn furnish(folder: &Path, order: &Order) -> io::Result<()> {
    let Some(dialect) = order.dialect else { return Ok(()) };
    let (tools, hosts, size) = (folder.join(TOOLS), hosts(order)?, order.size);
    fs::create_dir(&tools)?;
    fs::write(tools.join(HOSTS), hosts.join("\n"))?;
    let lines = |total, line: fn(&str, u32) -> String| -> String {
        hosts.iter().zip(variables::spread(total, hosts.len())).map(|(host, share)| line(host, share)).collect()
    };
    match dialect {
        Dialect::Pbs => fs::write(
            tools.join(NODE_FILE),
            lines(size.tasks, |host, tasks| format!("{host}\n").repeat(tasks as usize)),
        ),
        Dialect::Sge => fs::write(
            tools.join(PE_HOST_FILE),
            lines(size.cores, |host, slots| format!("{host} {slots} coop@{host} UNDEFINED\n")),
        ),
        Dialect::Slurm if is_at_home(order) => Ok(()),
        Dialect::Slurm => {
            let coop = if order.sandbox.is_some() { sandbox::PROGRAM.into() } else { std::env::current_exe()? };
            let coop = coop.to_string_lossy().replace('\'', r"'\''");
            fs::write(tools.join("srun"), format!("#!/bin/sh\nexec '{coop}' runner {} \"$@\"\n", srun::WORD))?;
            fs::set_permissions(tools.join("srun"), fs::Permissions::from_mode(0o755))
        }
    }
}

/// The job's nodes, as the real batch system lists them.
fn hosts(order: &Order) -> io::Result<Vec<String>> {
    let listed = |variable| fs::read_to_string(std::env::var_os(variable).unwrap_or_default());
    let listing = match order.backend.filter(|_| order.size.nodes > 1) {
        Some(Dialect::Pbs) => listed("PBS_NODEFILE")?,
        Some(Dialect::Sge) => listed("PE_HOSTFILE")?,
        Some(Dialect::Slurm) => {
            String::from_utf8_lossy(&Command::new("scontrol").args(["show", "hostnames"]).output()?.stdout).into()
        }
        None => nix::unistd::gethostname()?.to_string_lossy().into(),
    };
    let mut hosts: Vec<_> =
        listing.lines().filter_map(|line| line.split_whitespace().next()).map(String::from).collect();
    hosts.dedup();
    if hosts.is_empty() { Err(io::Error::other("the batch system does not list the job's nodes")) } else { Ok(hosts) }
}

/// `job` is the job's folder.
pub(crate) fn variables(folder: &Path, job: &Path, order: &Order) -> io::Result<BTreeMap<String, String>> {
    let Some(dialect) = order.dialect else { return Ok(BTreeMap::new()) };
    let tools = folder.join(TOOLS);
    let hosts: Vec<_> = fs::read_to_string(tools.join(HOSTS))?.lines().map(String::from).collect();
    let directory = order.directory.as_ref().map_or_else(|| job.into(), |directory| job.join(directory));
    let facts = Facts { order, hosts: &hosts, job, directory: &directory, tools: &tools };
    let (own, allocation) = facts.variables(dialect);
    // The real batch system's files are out of a sandbox's sight.
    let real = |name: &str| {
        let counts = order.dialect == order.backend && (is_at_home(order) || !name.ends_with("FILE"));
        std::env::var(name).ok().filter(|_| counts)
    };
    let allocation = allocation.into_iter().map(|(name, value)| (name, real(name).unwrap_or(value)));
    Ok(allocation.chain(own).map(|(name, value)| (name.into(), value)).collect())
}

/// The folder that goes first on the job's `PATH`, if one does.
pub(crate) fn path(folder: &Path, order: &Order) -> Option<String> {
    (order.dialect == Some(Dialect::Slurm) && !is_at_home(order)).then(|| folder.join(TOOLS).to_string_lossy().into())
}
