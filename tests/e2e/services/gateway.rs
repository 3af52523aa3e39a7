//! The gateway while a service behind it is down.

use gridcoop_proto::QUEUE_HEADER;
use gridcoop_proto::v1::gridqueue_client::GridqueueClient;
use gridcoop_proto::v1::monitor_client::MonitorClient;
use nix::sys::signal::Signal;

use super::*;

/// Kills a service, and keeps it from starting until the result is called.
fn keep_down(plane: &Plane, service: &str) -> impl FnOnce() + use<> {
    let key = plane.config.secrets.join(service).join(SIGNING_KEY);
    let aside = key.with_extension("aside");
    std::fs::rename(&key, &aside).unwrap();
    plane.coop.signal(service, Signal::SIGKILL);
    move || std::fs::rename(aside, key).unwrap()
}

#[tokio::test]
async fn a_dead_service_ends_its_streams_and_is_named_until_it_is_back() {
    let plane = Plane::up().await;
    let watch = async || MonitorClient::new(plane.admin.clone()).watch_bandwidths(v1::WatchBandwidthsRequest {}).await;
    let mut estimates = watch().await.unwrap().into_inner();
    next(&mut estimates).await.unwrap().unwrap();
    let release = keep_down(&plane, "monitor");
    let end = loop {
        match next(&mut estimates).await {
            Ok(Some(_)) => {}
            end => break end,
        }
    };
    assert!(refused(end, Code::Unavailable).contains("monitor"));
    assert!(refused(watch().await, Code::Unavailable).contains("monitor"));
    release();
    until("the monitor answers", async || watch().await.is_ok()).await;
}

#[tokio::test]
async fn a_retry_reaches_another_gridqueue_unless_it_names_the_dead_one() {
    let plane = Plane::up().await;
    let ask = async |queue: Option<&str>| {
        let mut request = tonic::Request::new(v1::ListQueuesRequest {});
        if let Some(queue) = queue {
            request.metadata_mut().insert(QUEUE_HEADER, queue.parse().unwrap());
        }
        GridqueueClient::new(plane.admin.clone()).list_queues(request).await
    };
    let _release = keep_down(&plane, "gridqueue-regular");
    until("the process has gone", async || !server::is_healthy(plane.channel("gridqueue-regular"), PATIENCE).await)
        .await;
    assert!(refused(ask(Some("Regular")).await, Code::Unavailable).contains("gridqueue-regular"));
    for queue in [None, Some("low"), Some("no-such-queue")] {
        ask(queue).await.unwrap();
    }
}
