//! This machine as a batch system. Its jobs outlive the BES.
//!
//! Each job has a file that its runner keeps locked for as long as it lives, which is how a restarted BES finds it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use async_trait::async_trait;
use gridcoop_model::{AttemptId, Cores, Footprint, Timestamp};
use gridcoop_runner::processes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::Notify;

use crate::{BatchSystem, Commands, End, Error, Phase, Refusal, Request, Sighting, Survey, Terms, attempt_of};

pub struct Local {
    commands: Commands,
    size: Footprint,
    locks: PathBuf,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    jobs: Mutex<HashMap<AttemptId, Job>>,
    news: Notify,
}

struct Job {
    runner: Pid,
    lock: PathBuf,
    /// `None` for one that an earlier process started.
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
}

impl Shared {
    fn jobs(&self) -> MutexGuard<'_, HashMap<AttemptId, Job>> {
        self.jobs.lock().expect("no holder panics")
    }
}

fn is_locked(file: &Path) -> bool {
    File::open(file).is_ok_and(|file| file.try_lock().is_err())
}

impl Local {
    /// `cores` are by default the machine's. `locks` is a folder of this BES's own, on a local disk.
    pub fn new(commands: Commands, cores: Option<Cores>, gpus: u32, locks: &Path) -> io::Result<Self> {
        let memory = processes::size_in(&fs::read_to_string("/proc/meminfo")?, "MemTotal").unwrap_or_default();
        let cores = cores.unwrap_or(Cores(std::thread::available_parallelism()?.get() as u32));
        fs::create_dir_all(locks)?;
        let shared = Shared::default();
        for entry in fs::read_dir(locks)? {
            let (lock, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            match (name.to_str().and_then(attempt_of), fs::read_to_string(&lock)?.trim().parse()) {
                (Some(attempt), Ok(pid)) if is_locked(&lock) => {
                    let job = Job { runner: Pid::from_raw(pid), lock, started_at: None, ended_at: None };
                    shared.jobs().insert(attempt, job);
                }
                _ => fs::remove_file(lock)?,
            }
        }
        Ok(Self { commands, size: Footprint { cores, memory, gpus }, locks: locks.into(), shared: shared.into() })
    }

    fn start(&self, request: &Request) -> io::Result<Pid> {
        let lock = self.locks.join(request.tag());
        let file = File::create(&lock)?;
        file.lock()?;
        // The shell notes its id before the runner can start, so no crash of the BES leaves a job without one.
        let mut command = self.commands.command("setsid");
        command.args(["/bin/sh", "-c", r#"echo $$ >&0 && exec "$@""#, "sh"]).args(&request.command);
        let log = File::options().create(true).append(true).open(&request.log)?;
        let started_at = Some(SystemTime::now().into());
        let mut child = command.stdin(file).stdout(log.try_clone()?).stderr(log).spawn()?;
        let runner = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
        self.shared.jobs().insert(request.attempt, Job { runner, lock, started_at, ended_at: None });

        let (shared, attempt) = (self.shared.clone(), request.attempt);
        tokio::spawn(async move {
            if !child.wait().await.is_ok_and(|status| status.code().is_some()) {
                kill_session(runner);
            }
            shared.jobs().entry(attempt).and_modify(|job| job.ended_at = Some(SystemTime::now().into()));
            shared.news.notify_one();
        });
        Ok(runner)
    }
}

/// For a runner that was killed before it could end its job.
fn kill_session(runner: Pid) {
    for process in processes::all().filter(|process| process.session == runner) {
        kill(process.id, Signal::SIGKILL).ok();
    }
}

#[async_trait]
impl BatchSystem for Local {
    async fn partitions(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    async fn survey(&self, _: &Terms) -> Result<Survey, Error> {
        let mut survey = Survey::default();
        survey.add_node(self.size);
        Ok(survey)
    }

    async fn submit(&self, request: &Request) -> Result<String, Refusal> {
        let runner =
            self.start(request).map_err(|error| Refusal::Failed(format!("cannot start a process: {error}")))?;
        Ok(runner.to_string())
    }

    async fn poll(&self, known: &[String]) -> Result<Vec<Sighting>, Error> {
        let mut sightings = Vec::new();
        self.shared.jobs().retain(|attempt, job| {
            let number = job.runner.to_string();
            let has_ended = job.ended_at.is_some() || (job.started_at.is_none() && !is_locked(&job.lock));
            let phase = if has_ended { Phase::Ended(End::Exited) } else { Phase::Running };
            // An end is told for as long as it is asked about, and also to a submitter that has yet to ask.
            let is_fresh = job.ended_at.is_some_and(|end| Timestamp::from(SystemTime::now()).since(end).as_secs() < 1);
            let keep = !has_ended || is_fresh || known.contains(&number);
            let Job { started_at, ended_at, .. } = *job;
            sightings.push(Sighting {
                attempt: *attempt,
                job: number,
                phase,
                started_at,
                ended_at,
                nodes: None,
                ran: None,
            });
            if !keep {
                fs::remove_file(&job.lock).ok();
            }
            keep
        });
        Ok(sightings)
    }

    async fn cancel(&self, _: Option<&str>, jobs: &[String]) -> Result<(), Error> {
        let all = self.shared.jobs();
        // While the lock is held, the id cannot have passed to another process.
        for job in all.values().filter(|job| jobs.contains(&job.runner.to_string()) && is_locked(&job.lock)) {
            kill(job.runner, Signal::SIGTERM).ok();
        }
        Ok(())
    }

    async fn news(&self) {
        self.shared.news.notified().await;
    }

    fn expect_news(&self) {
        self.shared.news.notify_one();
    }
}
