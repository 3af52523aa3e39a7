//! The monitor's latest estimates. They are cached, so a silent monitor stops nothing.

use std::collections::BTreeMap;

use gridcoop_model::{Bandwidth, Name};
use gridcoop_proto::v1::WatchBandwidthsRequest;
use gridcoop_proto::v1::monitor_client::MonitorClient;
use gridcoop_service_kit::connection::Connection;
use gridcoop_service_kit::retry::Backoff;
use tokio::sync::watch;

pub(crate) type Bandwidths = watch::Receiver<BTreeMap<Name, Bandwidth>>;

/// The cache, and the task that fills it.
pub(crate) fn follow(monitor: Connection) -> (Bandwidths, impl Future<Output = ()>) {
    let (latest, bandwidths) = watch::channel(BTreeMap::new());
    let task = async move {
        let (mut monitor, mut backoff) = (MonitorClient::new(monitor), Backoff::default());
        loop {
            let ended: Result<(), tonic::Status> = async {
                let mut stream = monitor.watch_bandwidths(WatchBandwidthsRequest {}).await?.into_inner();
                while let Some(message) = stream.message().await? {
                    backoff.reset();
                    let estimates = message.estimates.iter();
                    latest.send_replace(
                        estimates
                            .filter_map(|it| Some((it.bes.parse().ok()?, Bandwidth(it.bits_per_second))))
                            .collect(),
                    );
                }
                Ok(())
            }
            .await;
            tracing::debug!(?ended, "the monitor's stream ended");
            backoff.pause().await;
        }
    };
    (bandwidths, task)
}
