//! Snakemake's calls. It gives up on a job, or on the whole workflow, when one fails, so an outage must not fail them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use gridcoop_client::Error;
use gridcoop_model::{JobRef, JobState};

use super::request;
use crate::cli::options::JobOptions;
use crate::cli::output::{complain, say, tell};
use crate::cli::{WAITING_PATIENCE, client};

/// Snakemake asks again, and does nothing else while it waits.
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Submission {
    #[command(flatten)]
    options: JobOptions,
}

fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Unreachable { .. } | Error::Unavailable { .. })
}

pub(super) async fn submit(jobscript: &str) -> Result<()> {
    let text = std::fs::read_to_string(jobscript).with_context(|| format!("cannot read {jobscript}"))?;
    let mut words = vec!["coop submit".into(), "--in-place".into()];
    words.extend(request::options(&text).with_context(|| format!("{jobscript} is not a job script of Snakemake's"))?);
    // Rules expect the tools of the environment that Snakemake was started in.
    words.extend(std::env::var("PATH").map(|path| format!("--env=PATH={path}")));
    // With one key, trying again cannot make a second job.
    words.push(format!("--key=snakemake-{:032x}", fastrand::u128(..)));
    words.extend(["--", "/bin/sh", jobscript].map(String::from));
    let start = Instant::now();
    loop {
        match crate::cli::submit::submit(Submission::try_parse_from(&words)?.options, false).await {
            Err(error) if error.downcast_ref().is_some_and(is_outage) && start.elapsed() < WAITING_PATIENCE => {
                complain(error);
            }
            outcome => return outcome,
        }
    }
}

pub(super) async fn status(id: JobRef) -> Result<()> {
    say(match client()?.with_patience(STATUS_PATIENCE).job(id).await {
        Ok((job, _)) => match job.state {
            JobState::Succeeded => "success",
            JobState::Failed | JobState::Cancelled => {
                tell(format_args!(
                    "Job {id} did not succeed; see \"coop status {id}\" and \"coop logs --stderr {id}\"."
                ));
                "failed"
            }
            _ => "running",
        },
        Err(error) if is_outage(&error) => {
            tell(format_args!("warning: job {id} is taken to be running: {error}"));
            "running"
        }
        Err(error @ Error::Service { code: tonic::Code::NotFound, .. }) => {
            complain(error);
            "failed"
        }
        Err(error) => return Err(error.into()),
    })
}
