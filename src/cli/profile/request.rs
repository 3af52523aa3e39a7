//! What a job script of Snakemake's asks for, as `coop submit`'s options.

use anyhow::{Context, Result};
use serde_json::Value;

/// An option, the resources that may give it, and their unit.
const AMOUNTS: [(&str, &[&str], &str); 3] = [
    ("memory", &["mem_mb", "mem_mib"], "M"),
    ("time", &["runtime"], "m"),
    ("gpus", &["gpus", "gpu", "nvidia_gpu"], ""),
];
/// Each is given by the resource `coop_NAME`.
const NAMES: [&str; 4] = ["queue", "bes", "feature", "software"];

pub(super) fn options(jobscript: &str) -> Result<Vec<String>> {
    let line = jobscript.lines().find_map(|line| line.strip_prefix("# properties = "));
    let line = line.context("it has no \"# properties\" line")?;
    // Python writes these for a rule's parameters, and JSON has no such numbers.
    let job: Value = serde_json::from_str(line)
        .or_else(|_| serde_json::from_str(&line.replace("NaN", "0").replace("Infinity", "0")))?;
    let (resources, mut options) = (&job["resources"], Vec::new());
    options.extend(job["rule"].as_str().or(job["groupid"].as_str()).map(|name| format!("--name={name}")));
    options.extend(amount(&job["threads"]).map(|threads| format!("--cores={threads}")));
    for (option, names, unit) in AMOUNTS {
        let amount = names.iter().find_map(|name| amount(&resources[name]));
        options.extend(amount.map(|amount| format!("--{option}={amount}{unit}")));
    }
    for option in NAMES {
        options.extend(resources[format!("coop_{option}")].as_str().map(|name| format!("--{option}={name}")));
    }
    Ok(options)
}

/// Snakemake writes 0 for none, and a word for what it does not know.
fn amount(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|amount| *amount > 0.0).map(f64::ceil)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(properties: &str) -> String {
        options(&format!("#!/bin/sh\n# properties = {properties}\ntrue\n")).unwrap().join(" ")
    }

    #[test]
    fn a_rules_threads_and_resources_become_options() {
        let rule = r#"{"rule": "map", "threads": 4, "params": {"cut": NaN},
            "resources": {"mem_mb": 1500.5, "runtime": 90, "gpu": "2", "coop_queue": "low"}}"#;
        assert_eq!(of(&rule.replace('\n', "")), "--name=map --cores=4 --memory=1501M --time=90m --gpus=2 --queue=low");
    }

    #[test]
    fn amounts_that_are_unknown_or_none_are_left_out() {
        assert_eq!(of(r#"{"groupid": "g", "threads": 0, "resources": {"mem_mb": "<TBD>", "gpus": 0}}"#), "--name=g");
        assert!(options("#!/bin/sh\n").is_err());
    }
}
