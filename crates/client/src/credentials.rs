//! What the store keeps so that jobs can reach other servers.

use gridcoop_proto::v1;

use crate::services::rpc;
use crate::{Client, Error};

impl Client {
    /// Replaces any with the same prefix.
    pub async fn add_credential(&self, credential: v1::Credential) -> Result<(), Error> {
        self.call(v1::AddCredentialRequest { credential: Some(credential) }, rpc!(store.add_credential)).await.map(drop)
    }

    /// Without their secrets.
    pub async fn list_credentials(&self) -> Result<Vec<v1::list_credentials_response::Entry>, Error> {
        Ok(self.call(v1::ListCredentialsRequest {}, rpc!(store.list_credentials)).await?.entries)
    }

    pub async fn remove_credential(&self, prefix: &str) -> Result<(), Error> {
        self.call(v1::RemoveCredentialRequest { prefix: prefix.into() }, rpc!(store.remove_credential)).await.map(drop)
    }

    /// Gives the name for a job's `credentials`.
    pub async fn attach_credentials(&self, credentials: Vec<v1::Credential>) -> Result<String, Error> {
        Ok(self.call(v1::AttachCredentialsRequest { credentials }, rpc!(store.attach_credentials)).await?.name)
    }
}
