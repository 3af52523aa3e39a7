//! Entries, and the hashes that bind each to all before it.
//!
//! An entry's hash is SHA-256 of the previous entry's hash (nothing, for the first) and its document's hash. So the
//! chain can be followed through entries whose documents one may not see.

use gridcoop_model::{Digest, Timestamp};
use gridcoop_service_kit::hashing::{self, Hasher};
use serde::Serialize;

use crate::charge::{Charge, Posting};

/// What an entry is about. Each variant is one kind of entry.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Subject<'a> {
    Usage { usage: &'a Charge, evidence: Digest },
}

#[derive(Serialize)]
struct Document<'a> {
    number: i64,
    posted_at: Timestamp,
    #[serde(flatten)]
    subject: Subject<'a>,
    postings: Vec<Posting>,
}

pub(crate) struct Entry {
    pub number: i64,
    pub document: String,
    pub previous_hash: Option<Digest>,
    pub hash: Digest,
}

/// The last entry. The default is that of empty books.
#[derive(Default)]
pub(crate) struct Head {
    pub number: i64,
    pub hash: Option<Digest>,
}

impl Head {
    pub(crate) fn append(&mut self, subject: Subject, postings: Vec<Posting>, posted_at: Timestamp) -> Entry {
        self.number += 1;
        let document = Document { number: self.number, posted_at, subject, postings };
        let document = serde_json::to_string(&document).expect("an entry is plain data");
        let mut hasher = Hasher::default();
        if let Some(previous) = self.hash {
            hasher.update(&previous.0);
        }
        hasher.update(&hashing::hash(&document).0);
        let hash = hasher.finish();
        Entry { number: self.number, document, previous_hash: self.hash.replace(hash), hash }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::charge::tests::example;

    fn append(head: &mut Head, evidence: u8) -> Entry {
        let usage = &example();
        head.append(Subject::Usage { usage, evidence: Digest([evidence; 32]) }, usage.postings(), Timestamp(9))
    }

    #[test]
    fn a_document_keeps_its_form() {
        let expected = concat!(
            r#"{"number":1,"posted_at":9,"kind":"usage","usage":{"attempt":"00000000-0000-0000-0000-000000000001","#,
            r#""job":17,"member":3,"user":"user","payer":"north","provider":"south","bes":"lake","queue":"regular","#,
            r#""cores":16,"billed_microseconds":36000000000,"amount_micros":3840000,"ruling":"accepted","#,
            r#""started_at":5000000,"ended_at":36005000000},"#,
            r#""evidence":"0000000000000000000000000000000000000000000000000000000000000000","#,
            r#""postings":[{"account":"north","amount_micros":-3840000},{"account":"south","amount_micros":3840000}]}"#,
        );
        assert_eq!(append(&mut Head::default(), 0).document, expected);
    }

    #[test]
    fn changing_an_entry_changes_the_hash_of_the_next() {
        let [one, other] = [0, 1].map(|evidence| {
            let mut head = Head::default();
            let (first, second) = (append(&mut head, evidence), append(&mut head, 7));
            assert_eq!((first.previous_hash, second.previous_hash), (None, Some(first.hash)));
            second
        });
        assert_eq!(one.document, other.document);
        assert_ne!(one.hash, other.hash);
    }
}
