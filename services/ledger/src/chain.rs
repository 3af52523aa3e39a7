//! The hashes that bind each entry to all before it, and the receipts that bind it into its parties' accounts.
//!
//! An entry's hash is SHA-256 of the previous entry's hash (nothing, for the first) and its document's hash. Only staff
//! can follow that chain, as it runs through everybody's dealings. An institution follows its receipts.

use gridcoop_model::{Digest, Micros, Name, Timestamp};
use gridcoop_service_kit::caller::Holder;
use gridcoop_service_kit::config::LEDGER;
use gridcoop_service_kit::hashing::{self, Hasher};
use gridcoop_service_kit::tokens::Statement;
use serde::{Deserialize, Serialize};

use crate::entry::{Document, Subject};

pub(crate) fn link(previous: Option<Digest>, text: &str) -> Digest {
    let mut hasher = Hasher::default();
    if let Some(previous) = previous {
        hasher.update(&previous.0);
    }
    hasher.update(&hashing::hash(text).0);
    hasher.finish()
}

pub(crate) struct Entry {
    pub document: Document,
    /// The document as it is hashed.
    pub text: String,
    pub previous_hash: Option<Digest>,
    pub hash: Digest,
}

/// The last entry. The default is that of empty books.
#[derive(Default)]
pub(crate) struct Head {
    pub number: i64,
    pub posted_at: Timestamp,
    pub hash: Option<Digest>,
}

impl Head {
    pub(crate) fn append(&mut self, subject: Subject, now: Timestamp) -> Entry {
        self.number += 1;
        self.posted_at = self.posted_at.max(now);
        let document =
            Document { number: self.number, posted_at: self.posted_at, postings: subject.postings(), subject };
        let text = serde_json::to_string(&document).expect("an entry is plain data");
        let hash = link(self.hash, &text);
        Entry { document, text, previous_hash: self.hash.replace(hash), hash }
    }
}

/// How an account stands after some of its entries. The default is before the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// How many entries it has.
    pub position: i64,
    pub balance_micros: Micros,
}

/// The ledger's word to one party of an entry. The other party never sees it.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub account: Name,
    pub hash: Digest,
    #[serde(flatten)]
    pub standing: Standing,
}

impl Standing {
    /// Moves past the account's next entry.
    pub(crate) fn advance(&mut self, account: &Name, entry: &Entry) -> Receipt {
        self.position += 1;
        self.balance_micros.0 = self.balance_micros.0.saturating_add(entry.document.amount_for(account).0);
        Receipt { account: account.clone(), hash: entry.hash, standing: *self }
    }
}

pub(crate) fn is_ledger(holder: &Holder) -> bool {
    matches!(holder, Holder::Service(name) if name == LEDGER)
}

impl Statement for Receipt {
    const AUDIENCE: &str = "gridcoop:receipt";
    const KIND: &str = "receipt";

    fn may_be_signed_by(&self, holder: &Holder) -> bool {
        is_ledger(holder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::charge::tests::example;

    fn append(head: &mut Head, evidence: u8) -> Entry {
        head.append(Subject::Usage { usage: example(), evidence: Digest([evidence; 32]) }, Timestamp(9))
    }

    #[test]
    fn a_document_keeps_its_form() {
        let expected = concat!(
            r#"{"number":1,"posted_at":9,"kind":"usage","usage":{"attempt":"00000000-0000-0000-0000-000000000001","#,
            r#""job":17,"member":3,"user":"user","project":null,"payer":"north","provider":"south","bes":"lake","#,
            r#""queue":"regular","cores":16,"billed_microseconds":36000000000,"amount_micros":3840000,"#,
            r#""penalty_micros":0,"ruling":"accepted","late":false,"started_at":5000000,"ended_at":36005000000},"#,
            r#""evidence":"0000000000000000000000000000000000000000000000000000000000000000","#,
            r#""postings":[{"account":"north","amount_micros":-3840000},{"account":"south","amount_micros":3840000}]}"#,
        );
        assert_eq!(append(&mut Head::default(), 0).text, expected);
    }

    #[test]
    fn changing_an_entry_changes_the_hash_of_the_next() {
        let [one, other] = [0, 1].map(|evidence| {
            let mut head = Head::default();
            let (first, second) = (append(&mut head, evidence), append(&mut head, 7));
            assert_eq!((first.previous_hash, second.previous_hash), (None, Some(first.hash)));
            second
        });
        assert_eq!(one.text, other.text);
        assert_ne!(one.hash, other.hash);
    }

    #[test]
    fn a_clock_that_steps_back_does_not_reorder_the_books() {
        let mut head = Head { posted_at: Timestamp(20), ..Head::default() };
        assert_eq!(append(&mut head, 0).document.posted_at, Timestamp(20));
    }
}
