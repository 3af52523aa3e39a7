//! Stopping jobs.

use std::process::ExitCode;

use anyhow::Result;
use gridcoop_client::{Client, Error};
use gridcoop_model::JobRef;
use serde_json::json;

use super::output::{JsonList, complain, say};
use super::words::json_id;

pub(super) async fn cancel(client: &Client, ids: &[JobRef], json: bool) -> Result<ExitCode> {
    let (mut list, mut status) = (JsonList::default(), ExitCode::SUCCESS);
    for &id in ids {
        match client.cancel(id).await {
            Ok(cancelled) if json => drop(list.push(&json!({"id": json_id(id), "cancelled": cancelled}))?),
            Ok(true) => say(format_args!("Cancelled job {id}."))?,
            Ok(false) => say(format_args!("Job {id} had already ended."))?,
            // One mistyped number must not leave the other jobs running.
            Err(error @ (Error::Service { code: tonic::Code::NotFound, .. } | Error::Refused(_))) => {
                complain(error);
                status = ExitCode::FAILURE;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if json {
        list.end()?;
    }
    Ok(status)
}
