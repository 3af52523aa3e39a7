//! A site's own say over its BES.

mod controls;
mod delegation;
mod terms;

use crate::harness::{Coop, User, eventually, eventually_some, is_alive, rows};

/// Submits a job that runs until it is stopped, and gives its number and process.
fn linger(user: &User, options: &[&str]) -> (String, i32) {
    let job = user.submit(&[options, &["--", "sh", "-c", "echo $$; exec sleep 600"]].concat());
    let pid = eventually_some("the job has begun", || user.stdout(&["logs", &job]).trim().parse().ok());
    assert!(is_alive(pid));
    (job, pid)
}

fn await_listed(coop: &Coop, field: &str, value: impl Into<serde_json::Value>) {
    let value = value.into();
    eventually(&format!("the BES's {field} is {value}"), || rows(coop, &["bes", "list"])[0][field] == value);
}
