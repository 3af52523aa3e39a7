//! A co-operative's life: starting, crashing, stopping and starting again.

mod crashes;
mod examples;
mod exposure;
mod restarts;
mod starting;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Coop, User, eventually_some};

/// A shell loop that ends when `gate` exists, or when the test has ended and removed its folder.
fn hold_until(user: &User, gate: &str) -> String {
    format!("until [ -e '{0}/{gate}' ] || [ ! -d '{0}' ]; do sleep 0.1; done", user.cwd.display())
}

fn rows(user: &User, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_value(user.json(arguments)).unwrap()
}

fn column(rows: &[Value], name: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

/// The ledger's usage, once it holds this many attempts.
fn bill(coop: &Coop, attempts: usize) -> Vec<Value> {
    eventually_some(&format!("{attempts} attempts are billed"), || {
        Some(rows(coop, &["ledger", "usage"])).filter(|usage| usage.len() >= attempts)
    })
}

/// The live processes whose command lines hold `text`.
fn processes_naming(text: &std::path::Path) -> Vec<String> {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    let lines = lines.map(|line| String::from_utf8_lossy(&line).replace('\0', " "));
    lines.filter(|line| line.contains(text.to_str().unwrap())).collect()
}
