//! Copies what a running job writes to the store, for those who follow it.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use gridcoop_proto::v1::{self, LogStream};

use crate::{CHUNK_BYTES, Folder, Stager, blocking};

impl Stager {
    /// Returns when the store takes no more. A failure costs nothing: the whole log is among the results.
    pub async fn tail(&self, assignment: &str, folder: &Folder, logs: [PathBuf; 2], pause: impl Fn() -> Duration) {
        let shared = logs[0] == logs[1];
        let streams = logs.into_iter().zip([LogStream::Stdout, LogStream::Stderr]).take(2 - usize::from(shared));
        let follow = streams.map(|(path, stream)| self.follow(assignment, folder, path, stream, &pause));
        futures::future::join_all(follow).await;
    }

    async fn follow(
        &self,
        assignment: &str,
        folder: &Folder,
        path: PathBuf,
        stream: LogStream,
        pause: impl Fn() -> Duration,
    ) {
        let (mut offset, mut is_behind) = (0, false);
        loop {
            if !std::mem::take(&mut is_behind) {
                tokio::time::sleep(pause()).await;
            }
            let (folder, path) = (folder.clone(), path.clone());
            let read = blocking(move || {
                let (mut file, mut data) = (folder.open(&path)?, Vec::new());
                file.seek(SeekFrom::Start(offset))?;
                file.take(CHUNK_BYTES as u64).read_to_end(&mut data).map(|_| data)
            });
            let Some(data) = read.await.ok().filter(|data| !data.is_empty()) else { continue };
            let is_whole_chunk = data.len() == CHUNK_BYTES;
            let request = v1::AppendLogRequest {
                assignment: assignment.into(),
                stream: stream.into(),
                offset,
                data: data.into(),
            };
            match self.store.clone().append_log(request).await.map(tonic::Response::into_inner) {
                Ok(reply) if reply.full => return,
                Ok(reply) => (offset, is_behind) = (reply.length, is_whole_chunk),
                Err(_) => {}
            }
        }
    }
}
