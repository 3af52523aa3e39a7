//! `coop bes doctor`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gridcoop_bes::Settings;
use gridcoop_bes::doctor::{Finding, examine};
use serde_json::json;

use crate::cli::output::{plain, say, say_json};

pub(super) async fn run(settings: &Settings, patience: Duration, json: bool) -> Result<ExitCode> {
    let (mut findings, mut healthy) = (Vec::new(), true);
    examine(settings, patience, |Finding { check, outcome }| {
        let ok = outcome.is_ok();
        let (Ok(detail) | Err(detail)) = outcome;
        healthy &= ok;
        if !json {
            say(format_args!("{:<6} {check}: {}", if ok { "ok" } else { "FAILED" }, plain(&detail))).ok();
        }
        findings.push(json!({"check": check, "ok": ok, "detail": detail}));
    })
    .await;
    if json {
        say_json(&findings)?;
    }
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
