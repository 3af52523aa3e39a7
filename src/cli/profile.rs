//! Profiles that make another workflow system run its jobs here.

mod calls;
mod request;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gridcoop_model::JobRef;
use serde_json::json;

use super::output::confirm;
use crate::Refused;

const HEADING: &str = "# Written by \"coop profile snakemake\".";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a profile for Snakemake's cluster-generic executor
    ///
    /// Use it with "snakemake --profile DIR", in a folder that a BES of your institution shares.
    Snakemake {
        /// The folder to write it in
        #[arg(default_value = "coop-profile")]
        dir: PathBuf,
    },
    /// What the profile submits with
    #[command(hide = true)]
    SnakemakeSubmit { jobscript: String },
    /// What the profile asks about a job with
    #[command(hide = true)]
    SnakemakeStatus { id: JobRef },
}

pub(super) async fn run(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Snakemake { dir } => {
            write(&dir)?;
            let next = format!("snakemake --profile {}", shlex::try_quote(&dir.to_string_lossy())?);
            confirm(json, &json!({"profile": dir}), format_args!("Wrote the profile. Run your workflow with: {next}"))
        }
        Command::SnakemakeSubmit { jobscript } => calls::submit(&jobscript).await,
        Command::SnakemakeStatus { id } => calls::status(id).await,
    }
}

fn write(dir: &Path) -> Result<()> {
    let program = std::env::current_exe().context("cannot find this program's own path")?;
    let program = shlex::try_quote(program.to_str().context("this program's path is not UTF-8; move it")?)?;
    let cancel = format!("#!/bin/sh\n{HEADING}\nexec {program} cancel \"$@\"\n");
    let files = [("config.yaml", config(&program), 0o644), ("coop-cancel", cancel, 0o755)];
    for (name, text, _) in &files {
        let path = dir.join(name);
        if fs::read(&path).is_ok_and(|old| old != text.as_bytes()) {
            let path = path.display();
            return Err(Refused(format!("{path} exists, and differs; remove it, or name another folder")).into());
        }
    }
    for (name, text, mode) in files {
        let path = dir.join(name);
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(&path, text))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Snakemake fills in the submit command's braces, and starts the cancel command with no shell, from the profile's folder.
fn config(program: &str) -> String {
    let submit = json!(format!("{} profile snakemake-submit", program.replace('{', "{{").replace('}', "}}")));
    let status = json!(format!("{program} profile snakemake-status"));
    format!(
        "{HEADING}\n\
         executor: cluster-generic\n\
         cluster-generic-submit-cmd: {submit}\n\
         cluster-generic-status-cmd: {status}\n\
         cluster-generic-cancel-cmd: coop-cancel\n\
         # Snakemake gives each call two seconds.\n\
         cluster-generic-cancel-nargs: 20\n\
         jobs: 100\n\
         # A network file system may be slow to show what another machine has written.\n\
         latency-wait: 60\n"
    )
}
