//! The BES's key, and the name that the co-operative knows it by.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gridcoop_model::Name;
use gridcoop_proto::v1::JoinBesRequest;
use gridcoop_proto::v1::identity_client::IdentityClient;
use gridcoop_service_kit::config::{SIGNING_KEY, read_toml};
use gridcoop_service_kit::keys::SigningKey;
use gridcoop_service_kit::{connection, files};
use serde::{Deserialize, Serialize};

use crate::BesConfig;

/// Written last, so a folder that has it also has a key that identity knows.
const MEMBERSHIP: &str = "membership.toml";

#[derive(Serialize, Deserialize)]
struct Membership {
    name: Name,
    institution: Name,
}

/// Makes a key in `state_dir` and spends the invitation on it. It may be repeated after any failure.
pub async fn join(url: &str, ca_pem: &str, invitation: &str, state_dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state_dir)
        .with_context(|| format!("cannot make {}", state_dir.display()))?;
    let key = SigningKey::load_or_create(&state_dir.join(SIGNING_KEY))?;
    let request = JoinBesRequest { invitation: invitation.trim().into(), public_key: key.public_key().to_vec().into() };
    let joined = IdentityClient::new(connection::channel(url, ca_pem)?)
        .join_bes(request)
        .await
        .map_err(|status| anyhow!("cannot join the co-operative at {url}: {}", status.message()))?
        .into_inner();
    let membership = Membership { name: joined.name.parse()?, institution: joined.institution.parse()? };
    files::write_private(&state_dir.join(MEMBERSHIP), toml::to_string(&membership)?)
}

pub fn has_joined(state_dir: &Path) -> bool {
    state_dir.join(MEMBERSHIP).exists()
}

/// The key that speaks for the BES in `config`.
pub(crate) fn key(state_dir: &Path, config: &BesConfig) -> Result<SigningKey> {
    let folder = state_dir.display();
    ensure!(
        has_joined(state_dir),
        "the BES {} has not joined a co-operative: {folder} has no key; set state_dir to the folder that it joined with",
        config.name
    );
    let Membership { name, institution } = read_toml(&state_dir.join(MEMBERSHIP))?;
    ensure!(
        name == config.name && institution == config.institution,
        "{folder} holds the key of {name} at {institution}, not of {} at {}; correct the [[bes]] table",
        config.name,
        config.institution
    );
    SigningKey::load(&state_dir.join(SIGNING_KEY))
}
