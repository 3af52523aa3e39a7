//! The checks on one entry, which are the same for the whole books and for an export.

use gridcoop_model::{Digest, Name};
use gridcoop_proto::v1::Evidence;
use gridcoop_service_kit::verifier::Verifier;
use tonic::Status;

use crate::chain::{self, Entry, Receipt, Standing};
use crate::entry::{Document, Subject};
use crate::evidence;

/// Any status but UNAVAILABLE, which means that a key could not be looked up, is a fault in what was checked.
pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(Status::data_loss(otherwise())) }
}

/// Reads an entry whose postings follow from its subject, and whose charge follows from signed evidence.
pub(crate) async fn entry(
    verifier: &Verifier,
    text: String,
    previous_hash: Option<Digest>,
    evidence: Option<Evidence>,
) -> Result<Entry, Status> {
    let document: Document =
        serde_json::from_str(&text).map_err(|error| Status::data_loss(format!("it cannot be read: {error}")))?;
    require(document.postings == document.subject.postings(), || "its postings are not what it says".into())?;
    match (&document.subject, evidence) {
        (Subject::Usage { usage, evidence: fingerprint }, Some(evidence)) => {
            let claim = evidence::examine(verifier, evidence).await?;
            let proven = claim.charge.map_err(Status::data_loss)?;
            require(evidence::fingerprint(&claim.evidence) == *fingerprint, || "it names other evidence".into())?;
            require(proven == *usage, || {
                format!("its charge differs from its evidence, which proves {}", proven.amount_micros)
            })?;
        }
        (subject, evidence) => {
            let needs_evidence = matches!(subject, Subject::Usage { .. });
            require(needs_evidence == evidence.is_some(), || "its evidence is missing, or is another's".into())?;
        }
    }
    Ok(Entry { hash: chain::link(previous_hash, &text), document, text, previous_hash })
}

/// Checks that the ledger signed this entry as the account's next, and moves `standing` past it.
pub(crate) async fn receipt(
    verifier: &Verifier,
    jwt: &str,
    entry: &Entry,
    account: &Name,
    standing: &mut Standing,
) -> Result<(), Status> {
    let (signed, expected): (Receipt, _) = (verifier.statement(jwt).await?, standing.advance(account, entry));
    require(signed.account == *account, || format!("its receipt is not {account}'s"))?;
    require(signed.hash == expected.hash, || "it is not what the ledger signed".into())?;
    require(signed.standing.position == standing.position, || {
        let (signed, found) = (signed.standing.position, standing.position);
        format!("it was signed as {account}'s entry {signed}, but comes as entry {found}: one is missing or repeated")
    })?;
    require(signed == expected, || {
        let (signed, found) = (signed.standing.balance_micros, standing.balance_micros);
        format!("{account}'s balance was signed as {signed}, but its entries sum to {found}")
    })
}
