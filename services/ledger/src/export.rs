//! An institution's export, and its check, which needs only the ledger's public key.
//!
//! It is JSON Lines: a heading with the seal, then the institution's entries in order.

use std::collections::{HashMap, HashSet};

use gridcoop_model::{AttemptId, Digest, Micros, Name, Timestamp};
use gridcoop_proto::v1::{self, list_entries_response};
use gridcoop_service_kit::caller::{Bes, Holder};
use gridcoop_service_kit::config::LEDGER;
use gridcoop_service_kit::keys::{key_id, signer_id};
use gridcoop_service_kit::tokens::Statement;
use gridcoop_service_kit::verifier::{KeySource, KnownKey, Verifier};
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::audit::{self, require};
use crate::chain::{self, Standing};
use crate::entry::Subject;

#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Heading {
    #[serde(rename = "gridcoop-ledger-1")]
    First { seal: String },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    document: String,
    previous_hash: Option<String>,
    receipt: String,
    /// The assignment, the usage record and the verdict.
    evidence: Option<[String; 3]>,
}

pub fn heading(seal: String) -> String {
    serde_json::to_string(&Heading::First { seal }).expect("it is plain data")
}

pub fn line(entry: list_entries_response::Entry) -> String {
    let list_entries_response::Entry { document, previous_hash, receipt, evidence } = entry;
    let evidence = evidence.map(|it| [it.assignment, it.usage_record, it.verdict]);
    serde_json::to_string(&Line { document, previous_hash, receipt, evidence }).expect("it is plain data")
}

/// The ledger's word on where an export ends, and on whose keys signed what is in it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seal {
    pub account: Name,
    #[serde(flatten)]
    pub standing: Standing,
    pub sealed_at: Timestamp,
    pub signers: Vec<Signer>,
}

impl Statement for Seal {
    const AUDIENCE: &str = "gridcoop:seal";
    const KIND: &str = "seal";

    fn may_be_signed_by(&self, holder: &Holder) -> bool {
        chain::is_ledger(holder)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Signer {
    /// A service's name, or a BES's.
    pub name: String,
    /// For a BES.
    pub institution: Option<Name>,
    /// In hexadecimal.
    pub public_key: String,
}

impl Signer {
    pub(crate) fn of(key: KnownKey) -> Self {
        let (name, institution) = match key.holder {
            Holder::Service(name) => (name, None),
            Holder::Bes(bes) => (bes.name.to_string(), Some(bes.institution)),
        };
        Self { name, institution, public_key: hex::encode(key.public_key) }
    }

    fn key(&self) -> Option<KnownKey> {
        let holder = match self.institution.clone() {
            Some(institution) => Holder::Bes(Bes { name: self.name.parse().ok()?, institution }),
            None => Holder::Service(self.name.clone()),
        };
        Some(KnownKey { public_key: hex::decode(&self.public_key).ok()?, holder, retired: false })
    }
}

struct Keys(HashMap<Digest, KnownKey>);

#[tonic::async_trait]
impl KeySource for Keys {
    async fn key(&self, id: Digest) -> Result<Option<KnownKey>, Status> {
        Ok(self.0.get(&id).cloned())
    }
}

fn trusting(keys: impl Iterator<Item = KnownKey>) -> Verifier {
    Verifier::new(Keys(keys.map(|key| (key_id(&key.public_key), key)).collect()))
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("this is not a file that \"coop ledger export\" wrote")]
    NotAnExport,
    #[error("{0}")]
    Wrong(String),
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        Self::Wrong(status.message().into())
    }
}

/// What a sound export shows.
#[derive(Debug)]
pub struct Summary {
    pub institution: Name,
    pub entries: i64,
    pub balance: Micros,
    pub sealed_at: Timestamp,
    pub signers: Vec<Signer>,
    /// Of all its entries' hashes.
    digest: Option<Digest>,
}

/// Takes an export a line at a time.
pub struct Check {
    seal: Seal,
    verifier: Verifier,
    standing: Standing,
    digest: Option<Digest>,
    /// Even the ledger's own signature must not bill an attempt twice.
    attempts: HashSet<AttemptId>,
    earlier: Option<Summary>,
}

impl Check {
    /// `trusted` are public keys of the ledger. The export must continue the `earlier` one.
    pub async fn start(heading: &str, trusted: &[[u8; 32]], earlier: Option<Summary>) -> Result<Self, Problem> {
        let Heading::First { seal } = serde_json::from_str(heading).map_err(|_| Problem::NotAnExport)?;
        require(trusted.iter().any(|key| Some(key_id(key)) == signer_id(&seal)), || {
            "the seal is not signed with the ledger key that you trust".into()
        })?;
        let ledger = |key: &[u8; 32]| KnownKey {
            public_key: key.into(),
            holder: Holder::Service(LEDGER.into()),
            retired: false,
        };
        let seal: Seal = trusting(trusted.iter().map(ledger)).statement(&seal).await?;
        if let Some(earlier) = &earlier {
            require(earlier.institution == seal.account, || {
                format!("the earlier export is {}'s", earlier.institution)
            })?;
            require(earlier.entries <= seal.standing.position, || {
                format!("the earlier export has {} entries, and this one {}", earlier.entries, seal.standing.position)
            })?;
        }
        let verifier = trusting(seal.signers.iter().filter_map(Signer::key));
        Ok(Self { seal, verifier, standing: Standing::default(), digest: None, attempts: HashSet::new(), earlier })
    }

    pub async fn line(&mut self, line: &str) -> Result<(), Problem> {
        let unreadable = |error: &dyn std::error::Error| Problem::Wrong(format!("this is not an entry: {error}"));
        let Line { document, previous_hash, receipt, evidence } =
            serde_json::from_str(line).map_err(|error| unreadable(&error))?;
        let previous_hash = gridcoop_proto::optional(previous_hash).map_err(|error| unreadable(&error))?;
        let evidence =
            evidence.map(|[assignment, usage_record, verdict]| v1::Evidence { assignment, usage_record, verdict });
        let entry = audit::entry(&self.verifier, document, previous_hash, evidence).await?;
        audit::receipt(&self.verifier, &receipt, &entry, &self.seal.account, &mut self.standing).await?;
        if let Subject::Usage { usage, .. } = &entry.document.subject {
            require(self.attempts.insert(usage.attempt), || format!("attempt {} is billed twice", usage.attempt))?;
        }
        self.digest = Some(chain::link(self.digest, &entry.hash.to_string()));
        if let Some(earlier) = self.earlier.as_ref().filter(|earlier| earlier.entries == self.standing.position) {
            require(earlier.digest == self.digest, || {
                "the entries up to here differ from the earlier export's".into()
            })?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Summary, Problem> {
        let Seal { account, standing, sealed_at, signers } = self.seal;
        require(standing == self.standing, || {
            let describe = |it: Standing| format!("{} entries and a balance of {}", it.position, it.balance_micros);
            format!("the seal is on {}, but there are {}", describe(standing), describe(self.standing))
        })?;
        let Standing { position: entries, balance_micros: balance } = standing;
        Ok(Summary { institution: account, entries, balance, sealed_at, signers, digest: self.digest })
    }
}

#[cfg(test)]
mod tests;
