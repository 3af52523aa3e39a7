//! The variables that each batch system gives a script.

use std::path::Path;

use gridcoop_model::{Bytes, Dialect};

use super::{NODE_FILE, PE_HOST_FILE};
use crate::spool::{Order, Size};

pub(super) struct Facts<'a> {
    pub order: &'a Order,
    pub hosts: &'a [String],
    pub job: &'a Path,
    pub directory: &'a Path,
    pub tools: &'a Path,
}

type Variables = Vec<(&'static str, String)>;

/// Each of the names, which spaces part, gets the value.
fn set(variables: &mut Variables, names: &'static str, value: impl ToString) {
    variables.extend(names.split(' ').map(|name| (name, value.to_string())));
}

/// Each host's share.
pub(super) fn spread(total: u32, hosts: usize) -> impl Iterator<Item = u32> {
    let hosts = hosts as u32;
    (0..hosts).map(move |host| total / hosts + u32::from(host < total % hosts))
}

impl Facts<'_> {
    /// Those that tell of the job as it was submitted, and those that the same batch system knows better.
    pub(super) fn variables(&self, dialect: Dialect) -> (Variables, Variables) {
        let (mut own, mut allocation) = Default::default();
        match dialect {
            Dialect::Slurm => self.slurm(&mut own, &mut allocation),
            Dialect::Pbs => self.pbs(&mut own, &mut allocation),
            Dialect::Sge => self.sge(&mut own, &mut allocation),
        }
        (own, allocation)
    }

    fn coop(&self, name: &str) -> Option<&str> {
        self.order.environment.get(&format!("COOP_{name}")).map(String::as_str)
    }

    fn id(&self) -> &str {
        self.coop("JOB_ID").unwrap_or("0")
    }

    fn host(&self) -> &str {
        self.hosts.first().map_or("localhost", String::as_str)
    }

    fn shares(&self, total: u32) -> String {
        spread(total, self.hosts.len()).map(|share| share.to_string()).collect::<Vec<_>>().join(",")
    }

    fn slurm(&self, own: &mut Variables, allocation: &mut Variables) {
        let Size { cores, nodes, tasks, memory, gpus } = self.order.size;
        set(own, "SLURM_JOB_NAME", &self.order.name);
        set(own, "SLURM_SUBMIT_DIR", self.job.display());
        set(own, "SLURM_NTASKS SLURM_NPROCS", tasks);
        set(own, "SLURM_CPUS_PER_TASK", cores / tasks.max(1));
        for (name, source) in [
            ("SLURM_ARRAY_TASK_ID", "TASK_ID"),
            ("SLURM_ARRAY_TASK_COUNT", "TASK_COUNT"),
            ("SLURM_ARRAY_TASK_MIN", "TASK_MIN"),
            ("SLURM_ARRAY_TASK_MAX", "TASK_MAX"),
            ("SLURM_ARRAY_TASK_STEP", "TASK_STEP"),
        ] {
            self.coop(source).into_iter().for_each(|value| set(own, name, value));
        }
        // Scripts name files by the job's id, so each member needs one of its own.
        let mut id = self.id().to_owned();
        if let Some(task) = self.coop("TASK_ID") {
            set(own, "SLURM_ARRAY_JOB_ID", self.id());
            id += &format!("{task:0>8}");
        }
        set(allocation, "SLURM_JOB_ID SLURM_JOBID", id);
        set(allocation, "SLURM_JOB_NODELIST SLURM_NODELIST", self.hosts.join(","));
        set(allocation, "SLURM_JOB_NUM_NODES SLURM_NNODES", nodes);
        set(allocation, "SLURM_TASKS_PER_NODE", self.shares(tasks));
        set(allocation, "SLURM_JOB_CPUS_PER_NODE", self.shares(cores));
        set(allocation, "SLURM_CPUS_ON_NODE", cores.div_ceil(nodes.max(1)));
        set(allocation, "SLURM_PROCID SLURM_LOCALID SLURM_NODEID", 0);
        set(allocation, "SLURMD_NODENAME SLURM_SUBMIT_HOST", self.host());
        set(allocation, "SLURM_CLUSTER_NAME SLURM_JOB_PARTITION", self.coop("BES").unwrap_or("coop"));
        if nodes > 0 && tasks % nodes == 0 {
            set(allocation, "SLURM_NTASKS_PER_NODE", tasks / nodes);
        }
        if memory.0 > 0 {
            set(allocation, "SLURM_MEM_PER_NODE", memory.0.div_ceil(Bytes::MIB * u64::from(nodes.max(1))));
        }
        if gpus > 0 {
            set(allocation, "SLURM_GPUS_ON_NODE", gpus.div_ceil(nodes.max(1)));
        }
    }

    fn pbs(&self, own: &mut Variables, allocation: &mut Variables) {
        let Size { cores, nodes, tasks, .. } = self.order.size;
        set(own, "PBS_JOBNAME", &self.order.name);
        set(own, "PBS_O_WORKDIR", self.job.display());
        set(own, "PBS_JOBDIR", self.directory.display());
        set(own, "NCPUS PBS_NUM_PPN", cores.div_ceil(nodes.max(1)));
        set(own, "OMP_NUM_THREADS", cores / tasks.max(1));
        set(own, "PBS_NP", cores);
        set(own, "PBS_NUM_NODES", nodes);
        set(own, "PBS_WALLTIME", self.order.time_limit.as_secs());
        let mut index = String::new();
        if let Some(task) = self.coop("TASK_ID") {
            set(own, "PBS_ARRAY_INDEX PBS_ARRAYID", task);
            set(own, "PBS_ARRAY_ID", format!("{}[].coop", self.id()));
            index = format!("[{task}]");
        }
        set(allocation, "PBS_JOBID", format!("{}{index}.coop", self.id()));
        set(allocation, "PBS_NODEFILE", self.tools.join(NODE_FILE).display());
        set(allocation, "PBS_ENVIRONMENT", "PBS_BATCH");
        set(allocation, "PBS_QUEUE PBS_O_QUEUE", self.coop("BES").unwrap_or("coop"));
        set(allocation, "PBS_O_HOST", self.host());
        set(allocation, "PBS_NODENUM", 0);
        set(allocation, "PBS_TASKNUM", 1);
    }

    fn sge(&self, own: &mut Variables, allocation: &mut Variables) {
        set(own, "JOB_NAME REQUEST", &self.order.name);
        set(own, "SGE_O_WORKDIR", self.job.display());
        set(own, "SGE_CWD_PATH", self.directory.display());
        set(own, "NSLOTS", self.order.size.cores);
        for (name, source) in [
            ("SGE_TASK_ID", "TASK_ID"),
            ("SGE_TASK_FIRST", "TASK_MIN"),
            ("SGE_TASK_LAST", "TASK_MAX"),
            ("SGE_TASK_STEPSIZE", "TASK_STEP"),
        ] {
            set(own, name, self.coop(source).unwrap_or("undefined"));
        }
        set(allocation, "JOB_ID", self.id());
        set(allocation, "NHOSTS NQUEUES", self.hosts.len());
        set(allocation, "PE_HOSTFILE", self.tools.join(PE_HOST_FILE).display());
        set(allocation, "QUEUE", self.coop("BES").unwrap_or("coop"));
        set(allocation, "HOSTNAME SGE_O_HOST", self.host());
        set(allocation, "ENVIRONMENT", "BATCH");
        set(allocation, "RESTARTED", 0);
    }
}
