//! Acting as the Unix accounts that jobs run under.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, bail, ensure};
use gridcoop_batch::Commands;
use gridcoop_model::AttemptId;
use gridcoop_staging::keeper::{self, Keeper};
use nix::unistd::{User, getuid};

use crate::spool::Spool;

pub(super) struct Keepers {
    commands: Commands,
    program: String,
    running: Mutex<HashMap<String, Weak<Keeper>>>,
}

impl Keepers {
    pub(super) fn new(commands: Commands, program: &Path) -> Self {
        Self { commands, program: program.to_string_lossy().into(), running: Mutex::default() }
    }

    pub(super) fn commands(&self) -> &Commands {
        &self.commands
    }

    /// One for each account, for as long as it has attempts.
    pub(super) fn get(&self, account: &str) -> Arc<Keeper> {
        let mut running = self.running.lock().expect("no holder panics");
        running.get(account).and_then(Weak::upgrade).unwrap_or_else(|| {
            let mut command = self.commands.command_as(Some(account), &self.program);
            command.arg(keeper::COMMAND);
            let keeper = Arc::new(Keeper::new(command.into_std()));
            running.insert(account.into(), Arc::downgrade(&keeper));
            keeper
        })
    }

    pub(super) async fn prove(&self, account: &str, state_dir: &Path, spool: &Spool) -> Result<()> {
        let user = User::from_name(account)?.with_context(|| format!("there is no Unix account {account:?}"))?;
        ensure!(
            !user.uid.is_root() && user.uid != getuid(),
            "jobs may run neither as root nor as the BES itself; remove {account}"
        );
        let script = r#"[ -x "$0" ] || exit 11; [ -x "$1" ] || exit 12; ! [ -x "$2" ] || exit 13"#;
        let mut trial = self.commands.command_as(Some(account), "/bin/sh");
        trial.args(["-c", script, &self.program]).args([spool.root(), state_dir]);
        let reply = trial.output().await.context("isolation = \"account\" needs sudo")?;
        match reply.status.code() {
            Some(0) => {}
            Some(11) => bail!("{account} cannot run {}; set \"program\" to a copy of coop that it can", self.program),
            Some(12) => {
                bail!("{account} cannot reach {}; set work_dir to a folder that it can", spool.root().display())
            }
            Some(13) => bail!("{account} can enter {}, which holds the BES's key; chmod 700 it", state_dir.display()),
            _ => bail!(
                "sudo does not let the BES act as {account} ({}); it needs the sudoers rule: {} ALL=({account}) NOPASSWD: /usr/bin/env",
                String::from_utf8_lossy(&reply.stderr).trim(),
                User::from_uid(getuid())?.map_or_else(|| format!("#{}", getuid()), |user| user.name)
            ),
        }
        let place = spool.place(AttemptId(uuid::Uuid::now_v7()), Some(self.get(account)));
        let used = async { place.prepare().await.and(place.write_order(&()).await) }.await;
        used.and(place.remove().await).with_context(|| {
            format!("cannot use files as {account}; if sudo logs this rule's input, add the NOLOG_INPUT tag to it")
        })
    }
}
