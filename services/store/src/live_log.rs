//! What a running attempt has written so far: what an append adds, and how a reader follows.

use bytes::Bytes as Buffer;
use futures::{Stream, stream};
use gridcoop_model::AttemptId;
use gridcoop_service_kit::caller::User;
use gridcoop_service_kit::changes::Watch;
use gridcoop_service_kit::database::status;
use tonic::Status;

use crate::database::Database;

pub(crate) const MAX_LOG_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) struct LogId {
    pub attempt: AttemptId,
    /// `stdout` or `stderr`.
    pub stream: &'static str,
}

/// The part of `data`, which starts at `offset`, that carries on a log of `length` bytes within the limit.
pub(crate) fn fresh_part(length: u64, offset: u64, data: &[u8]) -> &[u8] {
    let fresh = length.checked_sub(offset).and_then(|known| data.get(known as usize..)).unwrap_or_default();
    &fresh[..fresh.len().min(MAX_LOG_BYTES.saturating_sub(length) as usize)]
}

pub(crate) struct Reader {
    pub database: Database,
    pub user: User,
    pub log: LogId,
    pub offset: u64,
    /// Present to follow the log as it grows.
    pub watch: Option<Watch>,
}

impl Reader {
    pub(crate) fn into_stream(self) -> impl Stream<Item = Result<Buffer, Status>> {
        stream::try_unfold(self, |mut reader| async move { Ok(reader.next().await?.map(|data| (data, reader))) })
    }

    async fn next(&mut self) -> Result<Option<Buffer>, Status> {
        loop {
            match self.database.read_log(self.log, self.offset).await.map_err(status)? {
                Some((owner, data)) if self.user.staff || owner == self.user.name => {
                    if !data.is_empty() {
                        self.offset += data.len() as u64;
                        return Ok(Some(data.into()));
                    }
                }
                None if self.watch.is_some() => {}
                _ => return Err(Status::not_found(format!("attempt {} has no live log", self.log.attempt))),
            }
            let Some(watch) = &mut self.watch else { return Ok(None) };
            watch.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_data_that_carries_the_log_on_is_taken() {
        assert_eq!(fresh_part(4, 4, b"abc"), b"abc");
        assert_eq!(fresh_part(4, 2, b"abc"), b"c");
        assert_eq!(fresh_part(4, 0, b"abc"), b"");
        assert_eq!(fresh_part(4, 5, b"abc"), b"");
        assert_eq!(fresh_part(4, u64::MAX, b"abc"), b"");
    }

    #[test]
    fn a_log_stops_at_its_limit() {
        assert_eq!(fresh_part(MAX_LOG_BYTES - 2, MAX_LOG_BYTES - 2, b"abc"), b"ab");
        assert_eq!(fresh_part(MAX_LOG_BYTES, MAX_LOG_BYTES, b"abc"), b"");
    }
}
