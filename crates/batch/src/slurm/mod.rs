//! Slurm, through `sbatch`, `squeue`, `sinfo` and `scancel`. It needs no accounting database.

mod nodes;
mod queue;
mod submission;

use async_trait::async_trait;

use crate::commands::run;
use crate::{BatchSystem, Commands, Error, Refusal, Request, Sighting, Survey};

pub struct Slurm {
    commands: Commands,
    /// By default, the cluster's default partition.
    partition: Option<String>,
}

impl Slurm {
    pub fn new(commands: Commands, partition: Option<String>) -> Self {
        Self { commands, partition }
    }
}

#[async_trait]
impl BatchSystem for Slurm {
    async fn survey(&self) -> Result<Survey, Error> {
        let mut sinfo = self.commands.command("sinfo");
        sinfo.args(["--noheader", "--Node", "--exact", nodes::FORMAT]);
        sinfo.args(self.partition.iter().map(|name| format!("--partition={name}")));
        nodes::read(&run(&mut sinfo, "").await?.succeeded()?, self.partition.as_deref())
    }

    async fn submit(&self, request: &Request) -> Result<String, Refusal> {
        let mut sbatch = self.commands.command("sbatch");
        sbatch.args(submission::options(request, self.partition.as_deref()));
        submission::read(&run(&mut sbatch, &request.script()?).await?)
    }

    async fn poll(&self, _: &[String]) -> Result<Vec<Sighting>, Error> {
        let mut squeue = self.commands.command("squeue");
        squeue.env("SLURM_TIME_FORMAT", "%s").args(["--noheader", "--all", "--states=all", "--me", queue::FORMAT]);
        Ok(queue::read(&run(&mut squeue, "").await?.succeeded()?))
    }

    async fn cancel(&self, jobs: &[String]) -> Result<(), Error> {
        run(self.commands.command("scancel").arg("--quiet").args(jobs), "").await?.succeeded().map(drop)
    }
}
