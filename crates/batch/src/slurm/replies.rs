//! What a reply of `sbatch` means.

use gridcoop_model::Timestamp;

use super::{clusters, states};
use crate::Refusal;
use crate::commands::Reply;
use crate::submitted::Submitter;

const UNANSWERED: [&str; 4] = ["timed out", "Unable to contact", "Zero Bytes", "Unexpected missing socket"];
const NOT_NOW: [&str; 6] = [
    "MaxSubmit",
    "GrpSubmit",
    "Resource temporarily unavailable",
    "Unable to create job record",
    "System submissions disabled",
    "Required partition not available",
];
/// At submission, a limit on a user's or an account's cores refuses only a job that exceeds it alone.
const NEVER: [&str; 15] = [
    "PerJob",
    "PerNode",
    "PerUser",
    "PerAccount",
    "QOSMin",
    "Requested node configuration is not available",
    "Requested topology configuration is not available",
    "Requested time limit is invalid",
    "Node count specification invalid",
    "CPU count specification invalid",
    "More processors requested than permitted",
    "Memory specification can not be satisfied",
    "Memory required by task is not available",
    "Invalid generic resource",
    "Invalid feature specification",
];

pub(super) fn job(reply: &Reply) -> Result<String, Refusal> {
    Submitter { program: "sbatch", is_job, unanswered: &UNANSWERED, not_now: &NOT_NOW, never: &NEVER }.job(reply)
}

fn is_job(line: &str) -> bool {
    let (number, cluster) = clusters::split(line);
    let is_made_of = |text: &str, allowed: fn(char) -> bool| !text.is_empty() && text.chars().all(allowed);
    is_made_of(number, |c| c.is_ascii_digit())
        && cluster.is_none_or(|name| is_made_of(name, |c| c.is_ascii_alphanumeric() || "-_.".contains(c)))
}

/// The start that `--test-only` foresees.
pub(super) fn estimate(reply: &Reply) -> Option<Timestamp> {
    let (_, rest) = reply.stderr.split_once(" to start at ").filter(|_| reply.code == Some(0))?;
    states::instant(rest.split_whitespace().next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(code: i32, stdout: &str, stderr: &str) -> Result<String, Refusal> {
        job(&Reply { code: Some(code), stdout: stdout.into(), stderr: stderr.into() })
    }

    #[test]
    fn a_reply_is_judged_by_its_status_and_a_whole_line() {
        assert_eq!(reply(0, "You have 30 hours left\n17\n", "sbatch: error: no matter"), Ok("17".into()));
        assert_eq!(reply(0, "30; that is all\n17;lake\n", ""), Ok("17;lake".into()));
        assert!(matches!(reply(0, "2026\n17\n", ""), Err(Refusal::Unanswered(_))));
        assert!(matches!(reply(1, "", "failed: Socket timed out on send/recv operation"), Err(Refusal::Unanswered(_))));
        assert_eq!(reply(1, "17\n", "Invalid\naccount"), Err(Refusal::Failed("Invalid account".into())));
    }

    #[test]
    fn a_count_limit_passes_and_a_size_limit_does_not() {
        for limit in ["QOSMaxSubmitJobPerUserLimit", "MaxSubmitJobsPerAccount", "AssocGrpSubmitJobsLimit"] {
            assert_eq!(reply(1, "", limit), Err(Refusal::NotNow(limit.into())));
        }
        for limit in ["QOSMaxCpuPerJobLimit", "QOSMaxCpuPerUserLimit", "QOSMinGRES"] {
            assert_eq!(reply(1, "", limit), Err(Refusal::Never(limit.into())));
        }
    }
}
