//! Sending a job: every check first, then the inputs that the store lacks, then the job itself.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use gridcoop_client::{Client, Error, Inputs};
use gridcoop_jobspec::local_path;
use gridcoop_model::JobId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::json;

use super::job::Job;
use super::options::JobOptions;
use super::output::{confirm, tell};
use super::progress::Transfer;
use crate::Refused;

pub(super) async fn submit(options: JobOptions, json: bool) -> Result<()> {
    let (mut job, inputs) = prepare(options)?;
    let client = super::client()?;
    send_inputs(&client, &mut job, inputs).await?;
    let id = send(&client, &job).await?;
    confirm(json, &json!({"id": id}), id)
}

/// All that can be checked without the co-operative.
pub(super) fn prepare(options: JobOptions) -> Result<(Job, Inputs)> {
    let mut job = Job::new(options)?;
    let (inputs, missing) = job.find_inputs()?;
    if !missing.is_empty() {
        return Err(Refused(missing.join("\n")).into());
    }
    if let Some(file) = &job.file {
        let folder = std::path::absolute(file)?.with_file_name("");
        for target in job.spec.outputs.iter_mut().filter_map(|output| output.target.as_mut()) {
            *target = file_uri(&folder.join(local_path(target)?));
        }
    }
    job.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    Ok((job, inputs))
}

pub(super) async fn send_inputs(client: &Client, job: &mut Job, inputs: Inputs) -> Result<()> {
    let (inputs, files) = inputs.hash(job.program().as_ref(), &Transfer::new("Reading inputs")).await?;
    job.spec.inputs = inputs;
    let missing = client.missing(&files).await?;
    if !missing.is_empty() {
        // A mistyped name must not cost an upload.
        check_queue(client, job).await?;
        client.upload(missing, &Transfer::new("Sending inputs")).await?;
    }
    Ok(())
}

async fn check_queue(client: &Client, job: &Job) -> Result<()> {
    let queues: Vec<String> = client.queues().await?.into_iter().map(|queue| queue.name).collect();
    if !queues.iter().any(|name| name == job.queue.as_str()) {
        bail!(job.refuse(format_args!("there is no queue \"{}\"; use one of {}", job.queue, queues.join(", "))));
    }
    Ok(())
}

pub(super) async fn send(client: &Client, job: &Job) -> Result<JobId> {
    client.submit(&job.spec, &job.queue, job.key.as_deref()).await.map_err(|error| explain(job, error))
}

fn explain(job: &Job, error: Error) -> anyhow::Error {
    match error {
        Error::Unmeetable { requirement, message } => job.blame(&requirement, &message).into(),
        Error::Refused(message) => job.refuse(message).into(),
        other => other.into(),
    }
}

fn file_uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_reads_back_as_the_path_that_it_was_made_from() {
        for path in ["/a b/100%41/#?é/out_{task}", "/a/folder/"] {
            assert_eq!(local_path(&file_uri(Path::new(path))).unwrap().as_os_str(), path);
        }
    }
}
