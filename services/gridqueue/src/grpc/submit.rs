//! The checks on a submission that need no lock.

use std::collections::HashSet;

use gridcoop_model::{JobSpec, Name, Queue};
use gridcoop_proto::v1::store_client::StoreClient;
use gridcoop_proto::{required, v1};
use gridcoop_service_kit::caller::User;
use gridcoop_service_kit::connection::Connection;
use gridcoop_service_kit::invalid;
use prost::Message;
use tonic::Status;

use crate::engine::Submission;

const MAX_KEY_BYTES: usize = 256;
/// Leaves room in a message for what is sent beside a spec.
const MAX_SPEC_BYTES: usize = gridcoop_proto::MAX_MESSAGE_BYTES / 2;

pub(super) fn read(request: v1::SubmitRequest, user: User, queues: &[Queue]) -> Result<Submission, Status> {
    let asked = if request.queue.is_empty() { Queue::DEFAULT } else { &request.queue };
    let Some(queue) = asked.parse::<Name>().ok().filter(|name| queues.iter().any(|queue| queue.name == *name)) else {
        let names: Vec<_> = queues.iter().map(|queue| queue.name.as_str()).collect();
        return Err(Status::invalid_argument(format!(
            "there is no queue {asked:.64?}; use one of {}",
            names.join(", ")
        )));
    };
    if request.key.len() > MAX_KEY_BYTES || request.key.contains('\0') {
        return Err(Status::invalid_argument(format!(
            "a key may have at most {MAX_KEY_BYTES} bytes, none of them NUL"
        )));
    }
    if request.spec.as_ref().is_some_and(|spec| spec.encoded_len() > MAX_SPEC_BYTES) {
        return Err(Status::invalid_argument(format!(
            "a job's description may have at most {} MiB",
            MAX_SPEC_BYTES >> 20
        )));
    }
    let spec: JobSpec = required(request.spec, "job").map_err(invalid)?;
    spec.validate().map_err(invalid)?;
    Ok(Submission { user, queue, key: Some(request.key).filter(|key| !key.is_empty()), spec })
}

/// A job may name only contents that its owner holds, or knowing a hash would be enough to read a file.
pub(super) async fn check_inputs(mut store: StoreClient<Connection>, submission: &Submission) -> Result<(), Status> {
    let blobs: Vec<v1::Blob> = submission.spec.stored_inputs().map(Into::into).collect();
    if blobs.is_empty() {
        return Ok(());
    }
    let missing = store.find_missing(v1::FindMissingRequest { blobs, user: submission.user.name.to_string() }).await;
    let missing = missing
        .map_err(|status| Status::unavailable(format!("the store cannot confirm the inputs: {}", status.message())))?;
    let missing: HashSet<_> = missing.into_inner().missing.into_iter().collect();
    match submission.spec.stored_inputs().find(|file| missing.contains(&v1::Blob::from(*file))) {
        Some(file) => Err(Status::invalid_argument(format!(
            "the input {:?} is not in the store; upload it first",
            file.path.as_str()
        ))),
        None => Ok(()),
    }
}
