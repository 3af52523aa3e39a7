//! OpenPBS, PBS Professional and Torque, through `qsub`, `qstat`, `pbsnodes` and `qdel`. It needs no job history.
//!
//! Every reply is read as text: the JSON may be invalid or leave jobs out, and tables cut numbers short.

mod jobs;
mod listing;
mod nodes;
mod queues;
mod submission;
#[cfg(test)]
mod tests;
mod values;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use gridcoop_model::Timestamp;
use tokio::sync::OnceCell;

use crate::commands::{Reply, run};
use crate::{BatchSystem, Commands, Error, Refusal, Request, Sighting, Survey, Terms};

const LOOKED_UP_AT_ONCE: usize = 500;

/// The two families share their commands' names, but not the meaning of `qstat -x`, `qsub -f` or an exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// OpenPBS and PBS Professional.
    Pro,
    Torque,
}

impl Dialect {
    /// From `qstat --version`, which needs no server.
    fn of(reply: &Reply) -> Result<Self, Error> {
        let says = |start| reply.stdout.lines().chain(reply.stderr.lines()).any(|line| line.starts_with(start));
        if says("pbs_version") {
            Ok(Self::Pro)
        } else if says("Version:") || says("version:") {
            Ok(Self::Torque)
        } else {
            Err(Error(format!("this qstat is neither PBS's nor Torque's ({}); check PATH in \"env\"", reply.words())))
        }
    }
}

pub struct Pbs {
    commands: Commands,
    dialect: OnceCell<Dialect>,
    /// Whether the server keeps finished jobs, as of the last survey.
    history: AtomicBool,
    /// Whether `qstat` is new enough to give full records of chosen users' jobs. It is, until it answers otherwise.
    selects: AtomicBool,
}

impl Pbs {
    pub fn new(commands: Commands) -> Self {
        Self { commands, dialect: OnceCell::new(), history: true.into(), selects: true.into() }
    }

    async fn dialect(&self) -> Result<Dialect, Error> {
        self.dialect.get_or_try_init(|| async { Dialect::of(&self.qstat(&["--version"]).await?) }).await.copied()
    }

    async fn qstat(&self, arguments: &[&str]) -> Result<Reply, Error> {
        // It prints local times with no zone.
        Ok(run(self.commands.command("qstat").env("TZ", "UTC").args(arguments), "").await?)
    }

    async fn server(&self) -> Result<queues::Server, Error> {
        let dialect = self.dialect().await?;
        let (server, queues) = (self.qstat(&["-B", "-f"]).await?, self.qstat(&["-Q", "-f"]).await?);
        let server = queues::Server::read(dialect, &server.succeeded()?, &queues.succeeded()?)?;
        self.history.store(server.keeps_history(), Relaxed);
        Ok(server)
    }
}

#[async_trait]
impl BatchSystem for Pbs {
    async fn partitions(&self) -> Result<Vec<String>, Error> {
        Ok(self.server().await?.open_to(self.commands.accounts()))
    }

    async fn survey(&self, terms: &Terms) -> Result<Survey, Error> {
        let server = self.server().await?;
        let nodes = run(self.commands.command("pbsnodes").arg("-a"), "").await?.succeeded()?;
        server.survey(terms.partition.as_deref(), &nodes::read(&nodes)?)
    }

    async fn submit(&self, request: &Request) -> Result<String, Refusal> {
        let dialect = self.dialect().await.map_err(|error| Refusal::Failed(error.0))?;
        let mut qsub = self.commands.command_as(request.run_as.as_deref(), "qsub");
        submission::read(&run(qsub.args(submission::options(request, dialect)), &request.script()?).await?)
    }

    /// Never with `-x`: history holds weeks of jobs, and where it is off `-x` hides the live ones.
    async fn poll(&self, _: &[String]) -> Result<Vec<Sighting>, Error> {
        let (dialect, accounts) = (self.dialect().await?, self.commands.accounts());
        if dialect == Dialect::Pro && self.selects.load(Relaxed) {
            // Without `-w`, `-u` would give a table.
            let reply = self.qstat(&["-f", "-w", "-u", &accounts.join(",")]).await?;
            if !jobs::is_misunderstood(&reply) {
                return jobs::live(reply, dialect, accounts);
            }
            self.selects.store(false, Relaxed);
        }
        jobs::live(self.qstat(&["-f"]).await?, dialect, accounts)
    }

    async fn look_up(&self, jobs: &[String], _: Timestamp) -> Vec<Sighting> {
        let mut found = Vec::new();
        // Torque lists finished jobs with the others, for as long as it keeps them.
        if self.dialect().await != Ok(Dialect::Pro) || !self.history.load(Relaxed) {
            return found;
        }
        // Without `-E`, qstat connects once for each job.
        let options: &[&str] = if self.selects.load(Relaxed) { &["-x", "-f", "-E"] } else { &["-x", "-f"] };
        for jobs in jobs.chunks(LOOKED_UP_AT_ONCE) {
            let arguments = Vec::from_iter(options.iter().copied().chain(jobs.iter().map(String::as_str)));
            let Ok(reply) = self.qstat(&arguments).await else { break };
            found.extend(jobs::finished(&reply, self.commands.accounts()));
        }
        found
    }

    async fn cancel(&self, account: Option<&str>, jobs: &[String]) -> Result<(), Error> {
        if jobs.is_empty() {
            return Ok(());
        }
        jobs::deleted(run(self.commands.command_as(account, "qdel").args(jobs), "").await?)
    }
}
