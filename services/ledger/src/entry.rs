//! What an entry says. Its JSON is part of the chain, so kinds and fields may only be added.
//!
//! No entry concerns more than two institutions, so each may be shown all of its own.

use std::collections::BTreeSet;

use gridcoop_model::{Digest, Micros, Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::charge::Charge;

/// The account that pays penalties until settlement shares them out. Identity gives no institution this name.
pub(crate) fn pool() -> Name {
    "coop".parse().expect("a name")
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Document {
    pub number: i64,
    pub posted_at: Timestamp,
    #[serde(flatten)]
    pub subject: Subject,
    pub postings: Vec<Posting>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Subject {
    Usage {
        usage: Charge,
        evidence: Digest,
    },
    Adjustment(Adjustment),
    /// Tells one institution where a period ended. It moves no money.
    Closing {
        period: Name,
        last_entry: i64,
        until: Timestamp,
        institution: Name,
        by: Name,
    },
    /// An institution's part of the pool's balance: negative when it bears penalties.
    PoolShare {
        period: Name,
        institution: Name,
        amount_micros: Micros,
        by: Name,
    },
    /// Money that changed hands outside the books.
    Payment {
        period: Name,
        from: Name,
        to: Name,
        amount_micros: Micros,
        by: Name,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Adjustment {
    pub key: String,
    pub payer: Name,
    pub provider: Name,
    /// What the payer pays the provider. Negative for a refund.
    pub amount_micros: Micros,
    pub project: Option<Name>,
    pub reason: String,
    pub by: Name,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Posting {
    pub account: Name,
    /// Positive when the account is owed money.
    pub amount_micros: Micros,
}

/// For a job run at home both fall on one account, so they leave no debt.
fn owes(debtor: &Name, creditor: &Name, amount: Micros) -> Vec<Posting> {
    vec![
        Posting { account: debtor.clone(), amount_micros: Micros(amount.0.saturating_neg()) },
        Posting { account: creditor.clone(), amount_micros: amount },
    ]
}

impl Subject {
    /// They always sum to zero.
    pub(crate) fn postings(&self) -> Vec<Posting> {
        match self {
            Self::Usage { usage, .. } => {
                let mut postings = owes(&usage.payer, &usage.provider, usage.amount_micros);
                if usage.penalty_micros != Micros(0) {
                    postings.extend(owes(&pool(), &usage.payer, usage.penalty_micros));
                }
                postings
            }
            Self::Adjustment(it) => owes(&it.payer, &it.provider, it.amount_micros),
            Self::Closing { institution, .. } => {
                vec![Posting { account: institution.clone(), amount_micros: Micros(0) }]
            }
            Self::PoolShare { institution, amount_micros, .. } => owes(&pool(), institution, *amount_micros),
            // Paying cancels a debt.
            Self::Payment { from, to, amount_micros, .. } => owes(to, from, *amount_micros),
        }
    }

    pub(crate) fn parties(&self) -> BTreeSet<Name> {
        self.postings().into_iter().map(|posting| posting.account).collect()
    }
}

impl Document {
    /// What it adds to an account's balance.
    pub(crate) fn amount_for(&self, account: &Name) -> Micros {
        let own = self.postings.iter().filter(|posting| posting.account == *account);
        Micros(own.fold(0, |sum, posting| sum.saturating_add(posting.amount_micros.0)))
    }
}
