//! Bandwidths.

use gridcoop_proto::v1::monitor_client::MonitorClient;

use super::*;

async fn declare(caller: &Connection, bits_per_second: u64) -> Result<(), Status> {
    let request = v1::DeclareBandwidthRequest { bits_per_second };
    MonitorClient::new(caller.clone()).declare_bandwidth(request).await.map(drop)
}

async fn watch(plane: &Plane) -> Streaming<v1::WatchBandwidthsResponse> {
    let mut client = MonitorClient::new(plane.as_gridqueue("monitor"));
    client.watch_bandwidths(v1::WatchBandwidthsRequest {}).await.unwrap().into_inner()
}

async fn next_of_lake(estimates: &mut Streaming<v1::WatchBandwidthsResponse>) -> Option<u64> {
    let all = next(estimates).await.unwrap().unwrap().estimates;
    all.iter().find(|estimate| estimate.bes == "lake").map(|estimate| estimate.bits_per_second)
}

#[tokio::test]
async fn a_declared_bandwidth_reaches_watchers_and_outlives_the_monitor() {
    let plane = Plane::up().await;
    let lake = plane.site("lake").await.connection;
    let mut estimates = watch(&plane).await;
    assert_eq!(next_of_lake(&mut estimates).await, None);
    for declared in [40_000_000, 60_000_000] {
        declare(&lake, declared).await.unwrap();
        while next_of_lake(&mut estimates).await != Some(declared) {}
    }
    refused(declare(&lake, 0).await, Code::InvalidArgument);
    refused(declare(&plane.admin, 1).await, Code::PermissionDenied);
    plane.restart("monitor").await;
    assert_eq!(next_of_lake(&mut watch(&plane).await).await, Some(60_000_000));
}

#[tokio::test]
async fn a_watcher_still_wakes_after_the_database_drops_the_monitors_listener() {
    let plane = Plane::up().await;
    let lake = plane.site("lake").await.connection;
    let mut estimates = watch(&plane).await;
    assert_eq!(next_of_lake(&mut estimates).await, None);
    let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE application_name = 'monitor' AND query LIKE 'LISTEN%'";
    let mut database = plane.database().await;
    until("the listener is dropped", async || !sqlx::query(sql).fetch_all(&mut database).await.unwrap().is_empty())
        .await;
    declare(&lake, 5).await.unwrap();
    while next_of_lake(&mut estimates).await != Some(5) {}
}
