//! The `[[bes]]` table, and the file that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gridcoop_model::{Bandwidth, Bytes, Cores, Name, Period};
use gridcoop_service_kit::config::read_toml;
use serde::{Deserialize, Serialize};

/// What `coop serve bes` reads. Paths are relative to the file.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteFile {
    /// The gateway's address.
    pub url: String,
    /// The certificate of the co-operative's authority.
    pub ca: PathBuf,
    /// An HTTP proxy on the way to the gateway.
    pub proxy: Option<String>,
    pub bes: Vec<BesConfig>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Local,
    Slurm,
    Pbs,
    Sge,
    Cloud,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Sandbox,
    Account,
    None,
}

/// One `[[bes]]` table. `docs/sites.md` describes each key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BesConfig {
    pub name: Name,
    pub institution: Name,
    pub backend: Backend,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub account: Option<String>,
    #[serde(default)]
    pub arguments: Vec<String>,
    pub sge: Option<gridcoop_batch::SgeOptions>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub max_cores: Option<Cores>,
    pub max_jobs: Option<u32>,
    pub gpus: Option<u32>,
    #[serde(default)]
    pub features: BTreeSet<Name>,
    pub bandwidth: Option<Bandwidth>,
    #[serde(default)]
    pub isolation: Isolation,
    #[serde(default)]
    pub pilots: bool,
    pub poll: Option<Period>,
    pub users: Option<BTreeSet<Name>>,
    pub order: Option<u32>,
    pub state_dir: Option<PathBuf>,
    pub work_dir: Option<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub max_cache: Option<Bytes>,
    pub max_queued: Option<u32>,
    pub max_queue_wait: Option<Period>,
    pub spool_delay: Option<Period>,
    #[serde(default)]
    pub queue: BTreeMap<Name, QueueConfig>,
}

/// One `[bes.queue.NAME]` table: the terms of the link to that queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    pub enabled: bool,
    pub max_cores: Option<Cores>,
    pub max_jobs: Option<u32>,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self { enabled: true, max_cores: None, max_jobs: None }
    }
}

impl BesConfig {
    /// Refuses a table that the BES could not honour in full.
    pub fn validate(&self) -> Result<()> {
        self.check().with_context(|| format!("the BES {} cannot start", self.name))
    }

    fn check(&self) -> Result<()> {
        match self.backend {
            Backend::Local => {
                ensure!(self.partition.is_none(), "the local backend has no partitions; remove \"partition\"");
            }
            Backend::Slurm | Backend::Pbs | Backend::Sge => {
                ensure!(self.gpus.is_none(), "Slurm says how many GPUs it has; remove \"gpus\"")
            }
            Backend::Cloud => {
                bail!("this version does not have its backend; set backend = \"local\" or \"slurm\"")
            }
        }
        let unavailable = match self.isolation {
            Isolation::Sandbox => Some("\"sandbox\", the default"),
            Isolation::Account => Some("\"account\""),
            Isolation::None => None,
        };
        if let Some(isolation) = unavailable {
            bail!(
                "this version does not have isolation {isolation}; to run jobs under the BES's own account, \
                 set isolation = \"none\" and list the people you trust with that account in users = [...]"
            );
        }
        ensure!(
            self.users.as_ref().is_some_and(|users| !users.is_empty()),
            "with isolation = \"none\" jobs run under the BES's own account; \
             list the people you trust with it, as in users = [\"ada\"]"
        );
        ensure!(!self.pilots, "this version does not have pilots; set pilots = false");
        ensure!(self.poll() >= Duration::from_millis(10), "poll must be at least 10ms");
        ensure!(!self.max_queue_wait().is_zero(), "max_queue_wait must be longer than 0s");
        if let Some(partition) = &self.partition {
            ensure!(
                !partition.is_empty() && !partition.contains(|c: char| c == ',' || c.is_whitespace()),
                "{partition:?} is not the name of one partition; give each partition a [[bes]] table of its own"
            );
        }
        if let Some(key) = self.env.keys().find(|key| key.is_empty() || key.contains(['=', '\0'])) {
            bail!("{key:?} in env cannot name an environment variable");
        }
        let links = self.queue.values().map(|link| (link.max_cores, link.max_jobs));
        for (cores, jobs) in links.chain([(self.max_cores, self.max_jobs)]) {
            ensure!(
                cores != Some(Cores(0)) && jobs != Some(0),
                "max_cores and max_jobs must be at least 1; to serve no jobs of a queue, set enabled = false in its table"
            );
        }
        Ok(())
    }

    pub(crate) fn poll(&self) -> Duration {
        self.poll.unwrap_or(Period::seconds(1)).0
    }

    pub(crate) fn max_cache(&self) -> Bytes {
        self.max_cache.unwrap_or(Bytes(10 * Bytes::GIB))
    }

    pub(crate) fn max_queued(&self) -> u32 {
        self.max_queued.unwrap_or(2)
    }

    pub(crate) fn max_queue_wait(&self) -> Duration {
        self.max_queue_wait.unwrap_or(Period::seconds(3600)).0
    }

    /// How long a file that a node has written may take to show here. NFS caches a missing name for up to a minute.
    pub(crate) fn spool_delay(&self) -> Duration {
        self.spool_delay.unwrap_or(Period::seconds(if self.backend == Backend::Local { 0 } else { 70 })).0
    }

    pub(crate) fn terms(&self) -> gridcoop_batch::Terms {
        let Self { partition, qos, account, arguments, .. } = self.clone();
        gridcoop_batch::Terms { partition, qos, account, arguments }
    }

    pub(crate) fn link(&self, queue: &Name) -> QueueConfig {
        self.queue.get(queue).cloned().unwrap_or_default()
    }
}

/// One BES of a site's file, with every path absolute.
pub(crate) struct Settings {
    pub url: String,
    pub ca: PathBuf,
    pub proxy: Option<String>,
    pub state_dir: PathBuf,
    pub work_dir: PathBuf,
    pub cache_dir: PathBuf,
    pub config: BesConfig,
}

impl Settings {
    pub(crate) fn load(file: &Path, name: Option<&Name>) -> Result<Self> {
        let site = read_toml(file)?;
        Self::choose(site, &std::path::absolute(file)?, name).with_context(|| file.display().to_string())
    }

    fn choose(site: SiteFile, file: &Path, name: Option<&Name>) -> Result<Self> {
        let names = site.bes.iter().map(|bes| format!("bes-{}", bes.name)).collect::<Vec<_>>().join(", ");
        let mut tables = (0..).zip(site.bes).filter(|(_, bes)| name.is_none_or(|name| *name == bes.name));
        let (position, mut config) = match (tables.next(), tables.next(), name) {
            (Some(only), None, _) => only,
            (None, _, None) => bail!("there is no [[bes]] table"),
            (None, _, Some(name)) => bail!("no [[bes]] table is named {name}; serve one of {names}"),
            (Some(_), Some(_), None) => bail!("there are several [[bes]] tables; serve one of {names}"),
            (Some(_), Some(_), Some(name)) => bail!("two [[bes]] tables are named {name}; rename one"),
        };
        config.validate()?;
        config.order.get_or_insert(position);
        let folder = |given: &Option<PathBuf>, default: &str| {
            file.with_file_name(given.clone().unwrap_or_else(|| format!("bes-{}/{default}", config.name).into()))
        };
        Ok(Self {
            url: site.url,
            proxy: site.proxy,
            ca: file.with_file_name(site.ca),
            state_dir: folder(&config.state_dir, "state"),
            work_dir: folder(&config.work_dir, "work"),
            cache_dir: folder(&config.cache_dir, "cache"),
            config,
        })
    }
}
