//! What a submit description needs of a machine.

use std::time::Duration;

use gridcoop_model::{Bytes, Cores, Resources};

use super::macros::{Leave, Scope};
use crate::Refusal;

/// Without these the job would do something else.
const UNSUPPORTED: [(&str, &str); 7] = [
    ("docker_image", "send an Apptainer image file with container_image"),
    ("require_gpus", "choose a BES with --bes"),
    ("gpus_minimum_capability", "choose a BES with --bes"),
    ("gpus_minimum_memory", "choose a BES with --bes"),
    ("output_destination", "name each target in transfer_output_remaps"),
    ("deferral_time", "submit the job on hold, and release it"),
    ("checkpoint_exit_code", "let the program run to its end"),
];

pub(super) fn resources(scope: &Scope) -> Result<Resources, Refusal> {
    let get = |command| scope.get(command, Leave::Nothing);
    for (command, instead) in UNSUPPORTED {
        if let Some((_, at)) = get(command)? {
            return Err(at.refuse(format!("{command} cannot be honoured; {instead}")));
        }
    }
    if let Some((universe, at)) = get("universe")? {
        match &*universe.to_ascii_lowercase() {
            "vanilla" | "container" => {}
            "local" | "scheduler" | "standard" => {
                scope.reader.warn(at.note(format!("a job of the {universe} universe runs on a BES, like any other")))
            }
            _ => {
                return Err(
                    at.refuse(format!("the {universe} universe is not supported; use vanilla, or a batch script"))
                );
            }
        }
    }
    if let Some((requirements, at)) = get("requirements")? {
        let clause = |clause: &str| {
            clause.replace(['(', ')', ' ', '\t'], "").to_ascii_lowercase().replace("target.", "").replace("=?=", "==")
        };
        if let Some(unmet) = requirements.split("&&").find(|it| !["true", "opsys==\"linux\""].contains(&&*clause(it))) {
            return Err(at.refuse(format!("the requirement {} cannot be honoured, as a BES has no ClassAd; remove it, and use request_cpus, request_memory or --bes", unmet.trim())));
        }
    }
    let count = |command| get(command)?.map(|(value, at)| at.number::<u32>(command, &value)).transpose();
    let memory = get("request_memory")?.map(|(value, at)| {
        size(&value)
            .ok_or_else(|| at.refuse(format!("request_memory must be a size such as 512 or 2GB, not {value:?}")))
    });
    let seconds = count("allowed_execute_duration")?.or(count("allowed_job_duration")?);
    Ok(Resources {
        cores: count("request_cpus")?.map(Cores),
        memory: memory.transpose()?,
        gpus: count("request_gpus")?.filter(|gpus| *gpus > 0),
        time: seconds.map(|seconds| Duration::from_secs(seconds.into())),
        ..Resources::default()
    })
}

/// HTCondor's units are all binary, and a bare number is in MiB.
fn size(text: &str) -> Option<Bytes> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let shift = match &*unit.trim().to_ascii_lowercase() {
        "k" | "kb" | "kib" => 10,
        "" | "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let bytes = number.parse::<f64>().ok()? * (1u64 << shift) as f64;
    (bytes < i64::MAX as f64).then(|| Bytes(bytes.ceil() as u64))
}
