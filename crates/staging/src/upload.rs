//! Sends a job's outputs to the store, in one stream.

use std::collections::BTreeMap;
use std::io::{self, Read};

use gridcoop_proto::v1::{self, upload_request::Part};
use gridcoop_service_kit::retry::Backoff;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::outputs::Found;
use crate::{CHUNK_BYTES, Error, Outputs, Stager, blocking, pause_or_give_up};

impl Stager {
    pub async fn stage_out(&self, assignment: &str, outputs: &Outputs) -> Result<(), Error> {
        let distinct: BTreeMap<_, _> = outputs.all().map(|found| (found.stored.digest, found)).collect();
        if distinct.is_empty() {
            return Ok(());
        }
        let mut backoff = Backoff::default();
        while let Err(error) = self.upload(assignment.into(), distinct.values().copied().cloned().collect()).await {
            pause_or_give_up(error, &mut backoff).await?;
        }
        Ok(())
    }

    async fn upload(&self, assignment: String, files: Vec<Found>) -> Result<(), Error> {
        let (parts, queue) = mpsc::channel(4);
        let mut store = self.store.clone();
        let feeding = blocking(move || feed(assignment, &files, &parts));
        let (fed, stored) = tokio::join!(feeding, store.upload(ReceiverStream::new(queue)));
        fed?;
        Ok(stored.map(drop)?)
    }
}

/// Stops early if the call has ended, which then says why.
fn feed(assignment: String, files: &[Found], parts: &mpsc::Sender<v1::UploadRequest>) -> io::Result<()> {
    let send = |part| parts.blocking_send(v1::UploadRequest { part: Some(part) }).is_ok();
    let mut open = send(Part::Assignment(assignment));
    for found in files {
        let mut file = found.folder.open(&found.path)?;
        let mut left = found.stored.size.0;
        open &= send(Part::Blob((&found.stored).into()));
        while open && left > 0 {
            let mut data = vec![0; left.min(CHUNK_BYTES as u64) as usize];
            file.read_exact(&mut data)?;
            left -= data.len() as u64;
            open = send(Part::Data(data.into()));
        }
    }
    Ok(())
}
