//! Reading lists, and the ledger's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Coop, User, eventually_some};

/// What a command that prints a list prints with `--json`.
#[track_caller]
pub(crate) fn rows(user: &User, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_value(user.json(arguments)).unwrap()
}

pub(crate) fn column(rows: &[Value], name: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

/// The ledger's usage, once it holds this many attempts.
#[track_caller]
pub(crate) fn bill(coop: &Coop, attempts: usize) -> Vec<Value> {
    eventually_some(&format!("{attempts} attempts are billed"), || {
        Some(rows(coop, &["ledger", "usage"])).filter(|usage| usage.len() >= attempts)
    })
}
