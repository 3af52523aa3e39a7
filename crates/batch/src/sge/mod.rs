//! Grid Engine, through `qsub`, `qstat`, `qconf`, `qdel` and `qacct`.

mod accounting;
mod cell;
mod nodes;
mod options;
mod queue;
mod request;
mod submission;
mod text;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use gridcoop_model::Timestamp;
use tokio::process::Command;

use self::cell::Cell;
pub use self::options::SgeOptions;
use crate::commands::run;
use crate::{BatchSystem, Commands, End, Error, Phase, Refusal, Request, Sighting, Survey, TAG_PREFIX, Terms};

/// Reading the configuration costs the qmaster a request for each host, and it seldom changes.
const CELL_KEPT_FOR: Duration = Duration::from_secs(600);
const ERRORS_EXPLAINED_AT_ONCE: usize = 50;

/// By the queue's name, with the time at which each was read.
type Cells = HashMap<Option<String>, (Instant, Arc<Cell>)>;

pub struct Sge {
    commands: Commands,
    options: SgeOptions,
    cells: Mutex<Cells>,
    silences: Mutex<queue::Silences>,
}

impl Sge {
    pub fn new(commands: Commands, options: SgeOptions) -> Self {
        Self { commands, options, cells: Mutex::default(), silences: Mutex::default() }
    }

    /// Times are printed in the caller's zone without naming it, and a local hour comes twice each autumn.
    fn in_utc(&self, program: &str) -> Command {
        let mut command = self.commands.command(program);
        command.env("TZ", "UTC0");
        command
    }

    /// Shows one kind of object for each name, in one run of `qconf`.
    async fn show(&self, option: &str, names: impl IntoIterator<Item = &str>) -> Result<String, Error> {
        let arguments: Vec<&str> = names.into_iter().flat_map(|name| [option, name]).collect();
        if arguments.is_empty() {
            return Ok(String::new());
        }
        run(self.commands.command("qconf").args(arguments), "").await?.succeeded()
    }

    async fn cell(&self, queue: &Option<String>, max_age: Duration) -> Result<Arc<Cell>, Error> {
        let kept = self.cells.lock().expect("no holder panics").get(queue).cloned();
        if let Some((_, cell)) = kept.filter(|(read, _)| read.elapsed() < max_age) {
            return Ok(cell);
        }
        let complexes = run(self.commands.command("qconf").arg("-sc"), "").await?.succeeded()?;
        let instances = self.show("-sq", [&*format!("{}@*", queue.as_deref().unwrap_or("*"))]).await;
        let instances = instances.map_err(|error| Error(format!("{error}; \"qconf -sql\" lists the queues")))?;
        let named = |key| -> BTreeSet<String> {
            text::records(&instances, "qname").iter().flat_map(|it| it.list(key).map(String::from)).collect()
        };
        let hosts = self.show("-se", named("hostname").iter().map(String::as_str)).await?;
        let environments = self.show("-sp", named("pe_list").iter().map(String::as_str)).await?;
        // It fails where there are none.
        let projects = run(self.commands.command("qconf").arg("-sprjl"), "").await?.stdout;
        let cell = Arc::new(Cell::read(&complexes, &instances, &hosts, &environments, &projects, &self.options)?);
        self.cells.lock().expect("no holder panics").insert(queue.clone(), (Instant::now(), cell.clone()));
        Ok(cell)
    }

    /// Lists the queue instances that the BES's jobs may use.
    fn instances(&self) -> Command {
        let (mut qstat, account) = (self.commands.command("qstat"), &self.commands.accounts()[0]);
        qstat.args(["-xml", "-f", "-s", "s", "-u", account, "-U", account]);
        qstat
    }

    /// Only `qstat -j` says why a job is in the error state, and no longer once it is deleted.
    async fn explain(&self, sightings: &mut [Sighting], known: &[String]) {
        let is_error =
            |phase: &Phase| matches!(phase, Phase::Ended(End::Fault(cause)) if cause.starts_with(queue::ERROR_STATE));
        let failed = sightings.iter_mut().filter(|it| is_error(&it.phase) && known.contains(&it.job));
        let failed: Vec<&mut Sighting> = failed.take(ERRORS_EXPLAINED_AT_ONCE).collect();
        if failed.is_empty() {
            return;
        }
        let jobs = failed.iter().map(|it| it.job.as_str()).collect::<Vec<_>>().join(",");
        let Ok(reply) = run(self.commands.command("qstat").args(["-j", &jobs]), "").await else { return };
        for sighting in failed {
            if let Some(reason) = queue::error_reason(&reply.stdout, &sighting.job) {
                sighting.phase = Phase::Ended(End::Fault(reason));
            }
        }
    }
}

#[async_trait]
impl BatchSystem for Sge {
    async fn partitions(&self) -> Result<Vec<String>, Error> {
        nodes::queues(&run(&mut self.instances(), "").await?.succeeded()?)
    }

    async fn survey(&self, terms: &Terms) -> Result<Survey, Error> {
        let (cell, mut qstat) = (self.cell(&terms.partition, CELL_KEPT_FOR).await?, self.instances());
        let amounts = cell.memory.iter().chain(&cell.gpus).map(|complex| complex.name.as_str());
        qstat.arg("-F").arg(amounts.chain(["slots"]).collect::<Vec<_>>().join(","));
        qstat.args(terms.partition.iter().flat_map(|name| ["-q", name]));
        nodes::read(&run(&mut qstat, "").await?.succeeded()?, &cell, &self.options)
    }

    async fn submit(&self, request: &Request) -> Result<String, Refusal> {
        let cell =
            self.cell(&request.terms.partition, Duration::MAX).await.map_err(|error| Refusal::Failed(error.0))?;
        let (wants, script) = (request::wants(request, &cell, &self.options)?, submission::script(request)?);
        let qsub = |verification| {
            let mut qsub = self.commands.command_as(request.run_as.as_deref(), "qsub");
            qsub.args(submission::options(request)).args(&wants.fixed).args(["-w", verification]);
            qsub
        };
        // Verification takes every measured value for absent, so a job that asks for one is tried without it first.
        if self.options.verify && !wants.measured.is_empty() {
            submission::read_trial(&run(&mut qsub("v"), &script).await?, &wants.fixed)?;
        }
        let mut qsub = qsub(if self.options.verify && wants.measured.is_empty() { "e" } else { "n" });
        submission::read(&run(qsub.args(&wants.measured), &script).await?, &wants.fixed)
    }

    async fn poll(&self, known: &[String]) -> Result<Vec<Sighting>, Error> {
        let mut qstat = self.in_utc("qstat");
        qstat.args(["-xml", "-f", "-ne", "-s", "prs", "-u", &self.commands.accounts().join(",")]);
        let listing = run(&mut qstat, "").await?.succeeded()?;
        let mut sightings = {
            let mut silences = self.silences.lock().expect("no holder panics");
            queue::read(&listing, &mut silences, Instant::now(), self.options.host_lost_after.0)?
        };
        self.explain(&mut sightings, known).await;
        Ok(sightings)
    }

    async fn look_up(&self, jobs: &[String], since: Timestamp) -> Vec<Sighting> {
        // Each call reads the whole accounting file and takes one number at most, so it is given a pattern.
        let selection = ["-b".into(), accounting::window(since), "-j".into(), format!("{TAG_PREFIX}*")];
        // Son of Grid Engine leaves out parallel jobs' tasks with `-m`, which other lineages do not know.
        for only_masters in [Some("-m"), None] {
            let Ok(reply) = run(self.in_utc("qacct").args(only_masters).args(&selection), "").await else { break };
            if ![&reply.stdout, &reply.stderr].iter().any(|said| said.contains("usage: qacct")) {
                return accounting::read(&reply.stdout, jobs);
            }
        }
        Vec::new()
    }

    async fn cancel(&self, account: Option<&str>, jobs: &[String]) -> Result<(), Error> {
        if jobs.is_empty() {
            return Ok(());
        }
        submission::read_deletion(&run(self.commands.command_as(account, "qdel").args(jobs), "").await?)
    }
}
