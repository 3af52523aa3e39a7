//! Exports made by somebody who holds the ledger's own key.

use gridcoop_model::Verdict;
use gridcoop_service_kit::hashing::hash;
use gridcoop_service_kit::keys::SigningKey;

use super::*;
use crate::chain::Head;
use crate::charge::tests::sixteen_cores;
use crate::charge::{Statements, decide};
use crate::evidence::fingerprint;

type Posted = (Subject, v1::Evidence);

struct Operator {
    ledger: SigningKey,
    gridqueue: SigningKey,
    bes: SigningKey,
}

impl Operator {
    fn new() -> Self {
        let [ledger, gridqueue, bes] = [(); 3].map(|()| SigningKey::generate().unwrap());
        Self { ledger, gridqueue, bes }
    }

    fn attempt(&self, number: u8, reporter: &SigningKey) -> Posted {
        let Statements { mut assignment, mut usage, verdict, .. } = sixteen_cores("regular", 3600);
        let attempt = format!("{number:032x}").parse().unwrap();
        (assignment.attempt, usage.attempt) = (attempt, attempt);
        let usage_record = usage.sign(reporter);
        let verdict = Verdict { attempt, usage: hash(&usage_record), ..verdict };
        let evidence = v1::Evidence {
            assignment: assignment.sign(&self.gridqueue),
            usage_record,
            verdict: verdict.sign(&self.gridqueue),
        };
        let usage = decide(Statements { assignment, usage, usage_hash: verdict.usage, verdict }).unwrap();
        (Subject::Usage { usage, evidence: fingerprint(&evidence) }, evidence)
    }

    /// Signs books of these entries, and checks north's export.
    async fn check(&self, entries: &[Posted], earlier: Option<Summary>) -> Result<Summary, Problem> {
        let (account, mut head, mut standing) = ("north".parse().unwrap(), Head::default(), Standing::default());
        let mut lines = Vec::new();
        for (subject, evidence) in entries.iter().cloned() {
            let entry = head.append(subject, Timestamp(1));
            lines.push(line(list_entries_response::Entry {
                receipt: standing.advance(&account, &entry).sign(&self.ledger),
                previous_hash: entry.previous_hash.map(|hash| hash.to_string()),
                document: entry.text,
                evidence: Some(evidence),
            }));
        }
        let keys = [(LEDGER, &self.ledger), ("gridqueue-regular", &self.gridqueue), ("lake", &self.bes)];
        let signers = keys.map(|(name, key)| Signer {
            name: name.into(),
            institution: (name == "lake").then(|| "south".parse().unwrap()),
            public_key: hex::encode(key.public_key()),
        });
        let seal = Seal { account, standing, sealed_at: Timestamp(2), signers: signers.into() }.sign(&self.ledger);
        let mut check = Check::start(&heading(seal), &[self.ledger.public_key().try_into().unwrap()], earlier).await?;
        for line in lines {
            check.line(&line).await?;
        }
        check.finish()
    }
}

#[tokio::test]
async fn the_ledger_cannot_alter_invent_or_repeat_a_charge() {
    let operator = Operator::new();
    let (honest, mut dearer) = (operator.attempt(1, &operator.bes), operator.attempt(2, &operator.bes));
    assert_eq!(operator.check(&[honest.clone(), dearer.clone()], None).await.unwrap().balance, Micros(-768_000));
    if let Subject::Usage { usage, .. } = &mut dearer.0 {
        usage.amount_micros.0 += 1;
    }
    for (second, why) in [
        (dearer, "differs from its evidence"),
        (operator.attempt(2, &operator.ledger), "the usage record is signed by somebody who may not"),
        (honest.clone(), "is billed twice"),
    ] {
        let problem = operator.check(&[honest.clone(), second], None).await.unwrap_err().to_string();
        assert!(problem.contains(why), "{problem}");
    }
}

#[tokio::test]
async fn the_ledger_cannot_drop_what_it_has_once_exported() {
    let operator = Operator::new();
    let all = [1, 2, 3].map(|number| operator.attempt(number, &operator.bes));
    let earlier = async || operator.check(&all[..2], None).await.ok();
    assert_eq!(operator.check(&all, earlier().await).await.unwrap().entries, 3);
    let problem = operator.check(&all[1..], earlier().await).await.unwrap_err().to_string();
    assert!(problem.contains("differ from the earlier export's"), "{problem}");
}
