//! Files' contents in the object store. Nothing gets a hash for its name until it has been seen to match it.

use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes as Buffer;
use futures::{Stream, StreamExt, stream};
use gridcoop_model::Digest;
use gridcoop_proto::MAX_CHUNK_BYTES;
use gridcoop_service_kit::hashing::Hasher;
use gridcoop_service_kit::keys;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use tonic::Status;

/// Where large files are written until they are whole and checked.
pub(crate) const INCOMING: &str = "incoming";
/// A file up to this size is checked in memory and written in one step.
const SMALL_BYTES: u64 = 1 << 20;
const PARTS_IN_FLIGHT: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Blob {
    pub digest: Digest,
    pub size: u64,
}

fn location(digest: Digest) -> Path {
    let name = digest.to_string();
    Path::from_iter(["sha256", &name[..2], &name])
}

fn status(error: object_store::Error) -> Status {
    tracing::error!(%error, "the object store failed");
    Status::unavailable("the store cannot use its disk; try again, or ask the co-operative's staff to see its log")
}

#[derive(Clone)]
pub(crate) struct Contents(Arc<dyn ObjectStore>);

impl Contents {
    pub(crate) fn open(folder: &std::path::Path) -> anyhow::Result<Self> {
        let open = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            anyhow::Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))))
        };
        open().with_context(|| format!("cannot use {} as the store's folder", folder.display()))
    }

    pub(crate) async fn has(&self, blob: Blob) -> bool {
        self.0.head(&location(blob.digest)).await.is_ok_and(|object| object.size == blob.size)
    }

    pub(crate) fn read(&self, blob: Blob, offset: u64) -> impl Stream<Item = Result<Buffer, Status>> + use<> {
        let objects = self.0.clone();
        stream::iter((offset..blob.size).step_by(MAX_CHUNK_BYTES)).then(move |start| {
            let (objects, end) = (objects.clone(), blob.size.min(start + MAX_CHUNK_BYTES as u64));
            async move {
                match objects.get_range(&location(blob.digest), start..end).await {
                    Ok(data) if data.len() as u64 == end - start => Ok(data),
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {
                        tracing::error!(digest = %blob.digest, "a held file is missing or cut short");
                        let lost = format!("the store has lost {}; tell the co-operative's staff", blob.digest);
                        Err(Status::data_loss(lost))
                    }
                    Err(error) => Err(status(error)),
                }
            }
        })
    }

    pub(crate) async fn receive(&self, blob: Blob) -> Result<Arriving, Status> {
        let place = if blob.size <= SMALL_BYTES {
            Place::Memory(Vec::with_capacity(blob.size as usize))
        } else {
            let path = Path::from_iter([INCOMING, &keys::random_secret()]);
            Place::Incoming(WriteMultipart::new(self.0.put_multipart(&path).await.map_err(status)?), path)
        };
        Ok(Arriving { blob, received: 0, hasher: Hasher::default(), place })
    }

    /// Returns once the file is durable under its name.
    pub(crate) async fn keep(&self, file: Checked) -> Result<(), Status> {
        let name = location(file.blob.digest);
        match file.place {
            Place::Memory(data) => self.0.put(&name, data.into()).await.map(drop).map_err(status),
            Place::Incoming(parts, path) => {
                parts.finish().await.map_err(status)?;
                self.0.rename(&path, &name).await.map_err(status)
            }
        }
    }
}

/// Dropping it removes what was written.
enum Place {
    Memory(Vec<u8>),
    Incoming(WriteMultipart, Path),
}

/// A file of which only the sender's word is known.
pub(crate) struct Arriving {
    blob: Blob,
    received: u64,
    hasher: Hasher,
    place: Place,
}

/// A file whose data has the size and the hash that were announced.
pub(crate) struct Checked {
    pub blob: Blob,
    place: Place,
}

impl Arriving {
    pub(crate) async fn write(&mut self, data: &[u8]) -> Result<(), Status> {
        self.received += data.len() as u64;
        if self.received > self.blob.size {
            return Err(self.refuse(&format!("has more than the {} bytes announced", self.blob.size)));
        }
        self.hasher.update(data);
        match &mut self.place {
            Place::Memory(buffer) => buffer.extend_from_slice(data),
            Place::Incoming(parts, _) => {
                parts.wait_for_capacity(PARTS_IN_FLIGHT).await.map_err(status)?;
                parts.write(data);
            }
        }
        Ok(())
    }

    pub(crate) fn check(mut self) -> Result<Checked, Status> {
        if self.received < self.blob.size {
            return Err(self.refuse(&format!("ended after {} of its {} bytes", self.received, self.blob.size)));
        }
        if std::mem::take(&mut self.hasher).finish() != self.blob.digest {
            return Err(self.refuse("does not match its hash"));
        }
        Ok(Checked { blob: self.blob, place: self.place })
    }

    fn refuse(&self, why: &str) -> Status {
        let digest = self.blob.digest;
        Status::invalid_argument(format!("the file {digest} {why}; if it changed while it was sent, send it again"))
    }
}
