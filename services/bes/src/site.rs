//! What a BES's tasks share.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, bail};
use gridcoop_batch::{BatchSystem, Commands, Local, Pbs, Sge, Slurm};
use gridcoop_service_kit::connection::{self, Connection};
use gridcoop_service_kit::files::read_text;
use gridcoop_service_kit::keys::SigningKey;
use gridcoop_service_kit::tokens::{PUBLIC_AUDIENCE, self_signed};
use gridcoop_service_kit::verifier::Verifier;
use gridcoop_staging::Stager;
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::journal::{Journal, Record};
use crate::poller::Polls;
use crate::roster::Roster;
use crate::spool::Spool;
use crate::{Backend, BesConfig, membership};

/// Enough to keep a controller busy, and too few to burden it.
const SUBMISSIONS_AT_ONCE: usize = 4;
const TRANSFERS_AT_ONCE: usize = 16;

pub(crate) struct Site {
    pub config: BesConfig,
    pub key: Arc<SigningKey>,
    pub gateway: Connection,
    pub verifier: Verifier,
    pub batch: Box<dyn BatchSystem>,
    /// This program, as the nodes must see it too.
    pub runner: String,
    pub journal: Journal,
    pub spool: Spool,
    pub stager: Stager,
    pub polls: Polls,
    pub submissions: Semaphore,
    pub transfers: Semaphore,
    roster: Mutex<Roster>,
    _lock: File,
}

impl Site {
    /// Also gives the attempts that the last process left unfinished.
    pub(crate) async fn open(settings: Settings) -> Result<(Self, Vec<Record>)> {
        let Settings { url, ca, proxy, state_dir, work_dir, cache_dir, config } = settings;
        let key = Arc::new(membership::key(&state_dir, &config)?);
        let lock = File::create(state_dir.join("lock"))?;
        lock.try_lock().map_err(|_| anyhow!("another process already serves it from {}", state_dir.display()))?;

        let commands = Commands::new(&config.env, Vec::new());
        let batch: Box<dyn BatchSystem> = match config.backend {
            Backend::Local => {
                Box::new(Local::new(commands, config.max_cores, config.gpus.unwrap_or(0), &state_dir.join("local"))?)
            }
            Backend::Slurm => Box::new(Slurm::new(commands)),
            Backend::Pbs => Box::new(Pbs::new(commands)),
            Backend::Sge => Box::new(Sge::new(commands, config.sge.clone().unwrap_or_default())),
            Backend::Cloud => bail!("this version does not have its backend"),
        };
        let roster = Roster::new(
            config.clone(),
            batch.survey(&config.terms()).await.context("the batch system does not answer")?,
        );

        // Large transfers get a connection of their own, so that they cannot delay a link.
        let ca = read_text(&ca)?;
        let (control, bulk) = (connection::channel_via(&url, &ca, proxy.as_deref())?, connection::channel_via(&url, &ca, proxy.as_deref())?);
        let authorised = |channel| connection::authorised(channel, self_signed(key.clone(), PUBLIC_AUDIENCE));
        let (journal, records) = Journal::open(&state_dir)?;
        let site = Self {
            verifier: Verifier::new(control.clone()),
            gateway: authorised(control),
            stager: Stager::new(authorised(bulk), &cache_dir, config.max_cache())
                .with_context(|| format!("cannot use {}", cache_dir.display()))?,
            spool: Spool::open(&work_dir).with_context(|| format!("cannot use {}", work_dir.display()))?,
            runner: std::env::current_exe()?.to_str().context("this program's path is not UTF-8")?.into(),
            polls: Polls::default(),
            submissions: Semaphore::new(SUBMISSIONS_AT_ONCE),
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
            roster: roster.into(),
            _lock: lock,
            config,
            key,
            batch,
            journal,
        };
        Ok((site, records))
    }

    pub(crate) fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().expect("no holder panics")
    }
}
