//! Jobs' files, kept by hash, and the live logs of running attempts.
//!
//! It knows who holds what, and believes signed assignments. It knows nothing of a job's state.

mod contents;
mod database;
mod grpc;
mod live_log;
mod tidying;
mod upload;
mod wire;

use gridcoop_proto::MAX_MESSAGE_BYTES;
use gridcoop_proto::v1::store_server::StoreServer;
use gridcoop_service_kit::{Process, server};
use tonic::service::Routes;

pub async fn serve(process: Process) -> anyhow::Result<()> {
    let folder = &process.config.store.folder;
    let contents = contents::Contents::open(folder)?;
    let database = database::Database::open(&process).await?;
    tokio::spawn(tidying::run(folder.clone(), database.clone()));
    let verifier = process.verifier()?;
    let service = StoreServer::new(grpc::Service { contents, database, verifier: verifier.clone() });
    server::serve(&process, verifier, Routes::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES))).await
}
