//! The store's live logs.

use gridcoop_proto::MAX_CHUNK_BYTES;
use gridcoop_proto::v1::store_client::StoreClient;

use super::*;

struct Log {
    attempt: String,
    assignment: String,
}

impl Log {
    fn new(plane: &Plane) -> Self {
        let assignment = assignment("owner", "lake");
        Self { attempt: assignment.attempt.to_string(), assignment: plane.signed(&assignment) }
    }

    /// Gives the log's length, and whether it is full.
    async fn append(&self, site: &Site, offset: u64, data: &[u8]) -> Result<(u64, bool), Status> {
        let (assignment, stream) = (self.assignment.clone(), v1::LogStream::Stdout.into());
        let request = v1::AppendLogRequest { assignment, stream, offset, data: data.to_vec().into() };
        let answer = StoreClient::new(site.connection.clone()).append_log(request).await?.into_inner();
        Ok((answer.length, answer.full))
    }

    async fn open(&self, caller: &Connection, offset: u64, follow: bool) -> Streaming<v1::ReadLogResponse> {
        let (attempt, stream) = (self.attempt.clone(), v1::LogStream::Stdout.into());
        let request = v1::ReadLogRequest { attempt, stream, offset, follow };
        StoreClient::new(caller.clone()).read_log(request).await.unwrap().into_inner()
    }

    async fn read(&self, caller: &Connection, offset: u64) -> Result<Vec<u8>, Status> {
        let (mut chunks, mut all) = (self.open(caller, offset, false).await, Vec::new());
        while let Some(chunk) = next(&mut chunks).await? {
            assert!(chunk.data.len() <= MAX_CHUNK_BYTES);
            all.extend_from_slice(&chunk.data);
        }
        Ok(all)
    }
}

#[tokio::test]
async fn a_live_log_reaches_only_its_user_and_staff_and_only_until_it_is_closed() {
    let plane = Plane::up().await;
    let (lake, pond, log) = (plane.site("lake").await, plane.site("pond").await, Log::new(&plane));
    let (owner, other) = (plane.user("owner", "north").await, plane.user("other", "north").await);
    let unknown = refused(log.read(&other, 0).await, Code::NotFound);
    let (mut following, mut prying) = (log.open(&owner, 0, true).await, log.open(&other, 0, true).await);

    refused(log.append(&pond, 0, b"false").await, Code::PermissionDenied);
    assert_eq!(log.append(&lake, 0, b"one ").await.unwrap(), (4, false));
    assert_eq!(next(&mut following).await.unwrap().unwrap().data, "one ");
    assert_eq!(log.append(&lake, 9, b"gap").await.unwrap(), (4, false));
    assert_eq!(log.append(&lake, 0, b"one two").await.unwrap(), (7, false));
    assert_eq!(next(&mut following).await.unwrap().unwrap().data, "two");
    assert_eq!(log.read(&plane.admin, 2).await.unwrap(), b"e two");
    refused(next(&mut prying).await, Code::NotFound);
    assert_eq!(refused(log.read(&other, 0).await, Code::NotFound), unknown);

    let close = v1::CloseLogsRequest { attempts: vec![log.attempt.clone(); 2] };
    refused(StoreClient::new(owner.clone()).close_logs(close.clone()).await, Code::PermissionDenied);
    StoreClient::new(plane.as_gridqueue("store")).close_logs(close).await.unwrap();
    assert_eq!(log.append(&lake, 0, b"late").await.unwrap(), (0, true));
    refused(log.read(&owner, 0).await, Code::NotFound);
    let chunks = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM store.log_chunks");
    assert_eq!(chunks.fetch_one(&mut plane.database().await).await.unwrap(), 0);
}

#[tokio::test]
async fn a_live_log_stops_at_16_mib() {
    let plane = Plane::up().await;
    let (lake, log) = (plane.site("lake").await, Log::new(&plane));
    let written = (0..=250).collect::<Vec<u8>>().repeat(70_000);
    refused(log.append(&lake, 0, &written[..=MAX_CHUNK_BYTES]).await, Code::InvalidArgument);
    let mut answer = log.append(&lake, 0, &written[..3]).await.unwrap();
    for chunk in written[3..].chunks(MAX_CHUNK_BYTES) {
        answer = log.append(&lake, answer.0, chunk).await.unwrap();
    }
    assert_eq!(answer, (16 << 20, true));
    assert!(log.read(&plane.admin, 1).await.unwrap() == written[1..16 << 20]);
}
