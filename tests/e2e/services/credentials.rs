//! Who may read a credential.

use gridcoop_model::{Assignment, JobSpec, Output};
use gridcoop_proto::v1::store_client::StoreClient;
use gridcoop_proto::{encode_spec, v1};
use gridcoop_service_kit::config::STORE;
use gridcoop_service_kit::connection::Connection;
use gridcoop_service_kit::hashing::hash;
use tonic::Code;

use super::{Plane, assignment, refused};

#[tokio::test]
async fn a_bes_reads_only_the_credentials_that_its_live_attempt_needs() {
    let plane = Plane::up().await;
    let (owner, lake, other) =
        (plane.user("owner", "north").await, plane.site("lake").await, plane.site("other").await);
    let credential =
        |prefix: &str| v1::Credential { prefix: prefix.into(), password: "sesame".into(), ..Default::default() };
    for prefix in ["ftp://a.example", "ftp://b.example"] {
        let request = v1::AddCredentialRequest { credential: Some(credential(prefix)) };
        StoreClient::new(owner.clone()).add_credential(request).await.unwrap();
    }
    let sql = "SELECT count(*) FROM store.credentials WHERE position('sesame'::bytea IN sealed) = 0";
    assert_eq!(sqlx::query_scalar::<_, i64>(sql).fetch_one(&mut plane.database().await).await.unwrap(), 2);

    let outputs = vec![Output::new("x".parse().unwrap(), Some("ftp://a.example/x".into()))];
    let spec = encode_spec(&JobSpec { outputs, ..JobSpec::default() });
    let assigned = Assignment { spec: hash(&spec), ..assignment("owner", "lake") };
    let read = async |caller: &Connection| {
        let request = v1::ReadCredentialsRequest { assignment: plane.signed(&assigned), spec: spec.to_vec().into() };
        let found = StoreClient::new(caller.clone()).read_credentials(request).await?.into_inner().found;
        Ok::<_, tonic::Status>(Vec::from_iter(found.into_iter().filter_map(|found| found.credential)))
    };
    assert_eq!(read(&lake.connection).await.unwrap(), [credential("ftp://a.example")]);
    refused(read(&other.connection).await, Code::PermissionDenied);
    refused(read(&owner).await, Code::PermissionDenied);

    let request = v1::RemoveCredentialRequest { prefix: "ftp://a.example/".into() };
    StoreClient::new(owner.clone()).remove_credential(request).await.unwrap();
    assert_eq!(read(&lake.connection).await.unwrap(), []);
    let request = v1::CloseLogsRequest { attempts: vec![assigned.attempt.to_string()] };
    StoreClient::new(plane.as_gridqueue(STORE)).close_logs(request).await.unwrap();
    refused(read(&lake.connection).await, Code::PermissionDenied);
}
