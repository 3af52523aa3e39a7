//! The one public port: it passes each gRPC call, undecoded, to the service that it names.
//!
//! It keeps no state and knows no rules. The services behind it check every caller again.

mod forward;
mod routing;
mod upstream;

use std::sync::Arc;

use gridcoop_service_kit::{Process, server};

use crate::routing::Upstreams;

pub async fn serve(process: Process) -> anyhow::Result<()> {
    let router = axum::Router::new().fallback(forward::call).with_state(Arc::new(Upstreams::new(&process)?));
    server::serve(&process, process.verifier()?, router.into()).await
}
