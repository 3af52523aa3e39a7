//! Available bandwidth from the store to each BES.
//!
//! It knows nothing of jobs, and no job waits for it.

mod database;
mod grpc;

use gridcoop_proto::v1::monitor_server::MonitorServer;
use gridcoop_service_kit::{Process, server};
use tonic::service::Routes;

pub async fn serve(process: Process) -> anyhow::Result<()> {
    let service = grpc::Service { database: database::Database::open(&process).await? };
    server::serve(&process, process.verifier()?, Routes::new(MonitorServer::new(service))).await
}
