//! The supervisor's processes: starts them, notices their deaths, and starts them again.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::process::{Child, Command};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use super::folder::Folder;
use super::log::Log;

/// A process that lived this long was not in a crash loop.
const STEADY: Duration = Duration::from_secs(10);

/// How long to wait before a start, after this many short lives in a row.
fn pause(deaths: u32) -> Duration {
    match deaths.checked_sub(2) {
        None => Duration::ZERO,
        Some(doublings) => Duration::from_millis(100).saturating_mul(2u32.saturating_pow(doublings)).min(STEADY),
    }
}

type Recipe = Box<dyn Fn() -> Result<Command> + Send + Sync>;

enum Life {
    Running { child: Box<Child>, log: Log, since: Instant },
    Due(Instant),
}

struct Supervised {
    name: String,
    recipe: Recipe,
    life: Life,
    deaths: u32,
}

fn launch(folder: &Folder, name: &str, recipe: &Recipe) -> Result<Life> {
    let (log, file) = Log::open(folder.log(name))?;
    let child = recipe()?.stdout(file.try_clone()?).stderr(file).spawn();
    Ok(Life::Running {
        child: child.with_context(|| format!("cannot start {name}"))?.into(),
        log,
        since: Instant::now(),
    })
}

impl Supervised {
    fn ended(&mut self) -> Option<ExitStatus> {
        let Life::Running { child, .. } = &mut self.life else { return None };
        child.try_wait().ok()?
    }

    fn schedule_restart(&mut self) {
        let was_steady = matches!(self.life, Life::Running { since, .. } if since.elapsed() >= STEADY);
        self.deaths = if was_steady { 1 } else { self.deaths.saturating_add(1) };
        self.life = Life::Due(Instant::now() + pause(self.deaths));
    }

    fn due(&self) -> Option<Instant> {
        if let Life::Due(at) = self.life { Some(at) } else { None }
    }
}

pub(super) struct Children {
    folder: Folder,
    all: Vec<Supervised>,
    deaths: Signal,
}

impl Children {
    pub(super) fn new(folder: &Folder) -> Result<Self> {
        Ok(Self { folder: folder.clone(), all: Vec::new(), deaths: signal(SignalKind::child())? })
    }

    /// `recipe` makes the command for each start, and must set its standard input.
    pub(super) fn start(
        &mut self,
        name: &str,
        recipe: impl Fn() -> Result<Command> + Send + Sync + 'static,
    ) -> Result<()> {
        let recipe: Recipe = Box::new(recipe);
        let life = launch(&self.folder, name, &recipe)?;
        self.all.push(Supervised { name: name.to_owned(), recipe, life, deaths: 0 });
        Ok(())
    }

    /// Each one's name, and its id unless it waits to be started again.
    pub(super) fn pids(&self) -> impl Iterator<Item = (&str, Option<u32>)> {
        self.all.iter().map(|one| match &one.life {
            Life::Running { child, .. } => (one.name.as_str(), child.id()),
            Life::Due(_) => (one.name.as_str(), None),
        })
    }

    /// The end of one's log, to follow a message.
    pub(super) fn quote(&self, name: &str) -> String {
        match self.all.iter().find(|one| one.name == name).map(|one| &one.life) {
            Some(Life::Running { log, .. }) => log.quote(),
            _ => String::new(),
        }
    }

    /// Waits until one dies, and gives its own account of why.
    pub(super) async fn first_failure(&mut self) -> anyhow::Error {
        loop {
            if let Some((status, name)) = self.all.iter_mut().find_map(|one| Some((one.ended()?, one.name.clone()))) {
                return anyhow!("{name} could not start ({status}):{}", self.quote(&name));
            }
            self.deaths.recv().await;
        }
    }

    /// Waits until one dies or is due, and starts those that are due.
    pub(super) async fn tend(&mut self) {
        let due = self.all.iter().filter_map(Supervised::due).min();
        tokio::select! {
            _ = self.deaths.recv() => {}
            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
        for one in &mut self.all {
            if let Some(status) = one.ended() {
                tracing::warn!(process = one.name, %status, "died");
                one.schedule_restart();
            }
            if one.due().is_some_and(|at| at <= Instant::now()) {
                match launch(&self.folder, &one.name, &one.recipe) {
                    Ok(life) => one.life = life,
                    Err(error) => {
                        tracing::error!(process = one.name, error = format!("{error:#}"), "cannot start it again");
                        one.schedule_restart();
                    }
                }
            }
        }
    }

    /// Ends any that is left, and leaves no zombie.
    pub(super) async fn bury(self) -> Result<()> {
        for one in self.all {
            if let Life::Running { mut child, .. } = one.life
                && child.try_wait()?.is_none()
            {
                child.kill().await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_restart_is_at_once_and_a_crash_loop_slows_to_a_limit() {
        let pauses = [1, 2, 3, 4, 9, u32::MAX].map(|deaths| pause(deaths).as_millis());
        assert_eq!(pauses, [0, 100, 200, 400, 10_000, 10_000]);
    }
}
