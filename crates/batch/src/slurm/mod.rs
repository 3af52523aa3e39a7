//! Slurm, through `sbatch`, `squeue`, `sinfo` and `scancel`. It needs no accounting database.

mod nodes;
mod queue;
mod submission;

use async_trait::async_trait;

use crate::commands::run;
use crate::{BatchSystem, Commands, Error, Refusal, Request, Sighting, Survey, Terms};

pub struct Slurm {
    commands: Commands,
}

impl Slurm {
    pub fn new(commands: Commands) -> Self {
        Self { commands }
    }
}

#[async_trait]
impl BatchSystem for Slurm {
    async fn partitions(&self) -> Result<Vec<String>, Error> {
        let listing = run(self.commands.command("sinfo").args(["--noheader", "--format=%P"]), "").await?.succeeded()?;
        let mut names: Vec<&str> = listing.split_whitespace().collect();
        names.sort_by_key(|name| !name.ends_with('*'));
        Ok(names.into_iter().map(|name| name.trim_end_matches('*').into()).collect())
    }

    async fn survey(&self, terms: &Terms) -> Result<Survey, Error> {
        let mut sinfo = self.commands.command("sinfo");
        sinfo.args(["--noheader", "--Node", "--exact", nodes::FORMAT]);
        sinfo.args(terms.partition.iter().map(|name| format!("--partition={name}")));
        nodes::read(&run(&mut sinfo, "").await?.succeeded()?, terms.partition.as_deref())
    }

    async fn submit(&self, request: &Request) -> Result<String, Refusal> {
        let mut sbatch = self.commands.command_as(request.run_as.as_deref(), "sbatch");
        sbatch.args(submission::options(request, request.terms.partition.as_deref()));
        submission::read(&run(&mut sbatch, &request.script()?).await?)
    }

    async fn poll(&self, _: &[String]) -> Result<Vec<Sighting>, Error> {
        let mut squeue = self.commands.command("squeue");
        squeue.env("SLURM_TIME_FORMAT", "%s").args(["--noheader", "--all", "--states=all", queue::FORMAT]);
        squeue.arg(format!("--user={}", self.commands.accounts().join(",")));
        Ok(queue::read(&run(&mut squeue, "").await?.succeeded()?))
    }

    async fn cancel(&self, account: Option<&str>, jobs: &[String]) -> Result<(), Error> {
        run(self.commands.command_as(account, "scancel").arg("--quiet").args(jobs), "").await?.succeeded().map(drop)
    }
}
