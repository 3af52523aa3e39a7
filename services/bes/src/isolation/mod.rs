//! Keeps jobs from each other and from the BES, in the way that the site has chosen, and proves at the start that it can.

mod accounts;
mod leases;
mod sandbox;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use gridcoop_batch::Commands;
use gridcoop_runner::spool::Sandbox;
use gridcoop_staging::keeper::Keeper;

use self::accounts::Keepers;
pub(crate) use self::leases::Leases;
use crate::config::Settings;
use crate::spool::Spool;
use crate::{BesConfig, Isolation};

pub(crate) struct Isolator {
    pub sandbox: Option<Sandbox>,
    keepers: Keepers,
}

impl Isolator {
    pub(crate) fn new(settings: &Settings, config: &BesConfig, commands: &Commands, program: &Path) -> Self {
        let sandbox = (config.isolation == Isolation::Sandbox).then(|| sandbox::plan(settings, config));
        Self { sandbox, keepers: Keepers::new(commands.clone(), program) }
    }

    pub(crate) fn keeper(&self, account: Option<&str>) -> Option<Arc<Keeper>> {
        account.map(|account| self.keepers.get(account))
    }

    /// Tries it for real, on this machine.
    pub(crate) async fn prove(&self, settings: &Settings, config: &BesConfig, spool: &Spool) -> Result<()> {
        if let Some(sandbox) = &self.sandbox {
            sandbox::prove(sandbox, self.keepers.commands(), &settings.state_dir).await?;
        }
        for account in config.accounts.iter().flat_map(|accounts| accounts.all()) {
            self.keepers.prove(account, &settings.state_dir, spool).await?;
        }
        Ok(())
    }
}
