//! Runs a batch system's commands in a clean environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::{User, getuid};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::{Error, Refusal};

/// Variables such as `SBATCH_PARTITION` would override a request, and others may be secrets, so few are inherited.
const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ"];
const TIMEOUT: Duration = Duration::from_secs(120);
const QUOTED_CHARS: usize = 600;

#[derive(Debug, Clone)]
pub struct Commands {
    environment: BTreeMap<OsString, OsString>,
    accounts: Vec<String>,
    pool: Vec<String>,
}

/// What a command that ran to its end said.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reply {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Reply {
    /// The end of its complaint, on one line.
    pub(crate) fn words(&self) -> String {
        let said = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let line: Vec<char> = said.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
        match line[line.len().saturating_sub(QUOTED_CHARS)..] {
            [] => "it failed and said nothing".into(),
            ref end => end.iter().collect(),
        }
    }

    pub(crate) fn succeeded(self) -> Result<String, Error> {
        if self.code == Some(0) { Ok(self.stdout) } else { Err(Error(self.words())) }
    }
}

/// A command that gave no reply.
#[derive(Debug)]
pub(crate) enum Silence {
    NotStarted(String),
    TimedOut(String),
}

impl From<Silence> for Error {
    fn from(silence: Silence) -> Self {
        let (Silence::NotStarted(words) | Silence::TimedOut(words)) = silence;
        Self(words)
    }
}

impl From<Silence> for Refusal {
    fn from(silence: Silence) -> Self {
        match silence {
            Silence::NotStarted(words) => Self::Failed(words),
            Silence::TimedOut(words) => Self::Unanswered(words),
        }
    }
}

impl Commands {
    /// `variables` are the site's own, and may set `PATH`. `accounts` are those that jobs run as, if not the BES's own.
    pub fn new(variables: &BTreeMap<String, String>, mut accounts: Vec<String>) -> Self {
        let inherited = INHERITED.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let own = User::from_uid(getuid()).ok().flatten().map_or_else(|| getuid().to_string(), |user| user.name);
        // A service manager may set neither.
        let names = ["USER", "LOGNAME"].map(|name| (name.into(), own.clone().into()));
        let environment = names
            .into_iter()
            .chain(inherited)
            .chain(variables.iter().map(|(key, value)| (key.into(), value.into())))
            .collect();
        if accounts.is_empty() {
            accounts.push(own);
        }
        Self { environment, accounts, pool: Vec::new() }
    }

    /// Names those of the accounts that exist for the co-operative's jobs alone.
    pub fn with_pool(self, pool: Vec<String>) -> Self {
        Self { pool, ..self }
    }

    pub(crate) fn is_pooled(&self, account: &String) -> bool {
        self.pool.contains(account)
    }

    /// The Unix accounts whose jobs a poll covers. There is at least one.
    pub(crate) fn accounts(&self) -> &[String] {
        &self.accounts
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        self.command_as(None, program)
    }

    /// Another account's command goes through sudo, so variables that are added to it later do not arrive.
    pub fn command_as(&self, account: Option<&str>, program: &str) -> Command {
        let mut command = Command::new(if account.is_some() { "sudo" } else { program });
        command.env_clear().envs(&self.environment).current_dir("/");
        if let Some(account) = account {
            command.args(self.as_account(account)).arg(program);
        }
        command
    }

    /// What follows `sudo`, up to the program.
    pub(crate) fn as_account(&self, account: &str) -> Vec<OsString> {
        let mut environment = self.environment.clone();
        let home = User::from_name(account).ok().flatten().map_or_else(|| "/".into(), |user| user.dir.into());
        environment.extend([
            ("HOME".into(), home),
            ("USER".into(), account.into()),
            ("LOGNAME".into(), account.into()),
        ]);
        let variables = environment.into_iter().map(|(key, value)| [key, value].join(OsStr::new("=")));
        ["-n", "-u", account, "--", "/usr/bin/env", "-i"].map(OsString::from).into_iter().chain(variables).collect()
    }
}

pub(crate) async fn run(command: &mut Command, input: &str) -> Result<Reply, Silence> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| {
        Silence::NotStarted(format!("cannot run {program}: {error}; the BES looks for it on the PATH in its \"env\""))
    })?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let talk = async {
        // A command that refuses before it reads says why in its reply.
        stdin.write_all(input.as_bytes()).await.ok();
        drop(stdin);
        child.wait_with_output().await
    };
    let Ok(Ok(output)) = tokio::time::timeout(TIMEOUT, talk).await else {
        return Err(Silence::TimedOut(format!("{program} gave no answer in {} s", TIMEOUT.as_secs())));
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Reply { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
}
