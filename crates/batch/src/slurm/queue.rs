//! Reads `squeue`.

use gridcoop_model::Timestamp;

use crate::{End, Phase, Sighting, attempt_of};

/// With no widths, so nothing is cut short. The reason comes last, because it may be free text.
pub(super) const FORMAT: &str = "--format=%j|%A|%T|%S|%e|%N|%r";

/// Reasons for waiting that the job's own size causes.
const FOR_EVER: [&str; 5] = ["PartitionTimeLimit", "PartitionConfig", "BadConstraints", "PerJob", "PerNode"];

pub(super) fn read(listing: &str) -> Vec<Sighting> {
    listing.lines().filter_map(sighting).collect()
}

fn sighting(line: &str) -> Option<Sighting> {
    let [name, job, state, start, end, nodes, reason] = line.splitn(7, '|').collect::<Vec<_>>()[..] else {
        return None;
    };
    let time = |text: &str| text.parse().ok().map(Timestamp::from_seconds);
    let phase = match state {
        "PENDING" if FOR_EVER.iter().any(|word| reason.contains(word)) => Phase::Stuck(reason.into()),
        "PENDING" | "CONFIGURING" => Phase::Queued,
        "COMPLETED" | "FAILED" => Phase::Ended(End::Exited),
        "TIMEOUT" => Phase::Ended(End::TimeLimit),
        "OUT_OF_MEMORY" => Phase::Ended(End::MemoryLimit),
        "CANCELLED" => Phase::Ended(End::Cancelled),
        "NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED" | "DEADLINE" => {
            Phase::Ended(End::Fault(format!("Slurm ended it with {state}")))
        }
        _ if nodes.is_empty() && state != "COMPLETING" => Phase::Queued,
        _ => Phase::Running,
    };
    Some(Sighting {
        attempt: attempt_of(name)?,
        job: job.into(),
        started_at: time(start),
        ended_at: time(end).filter(|_| matches!(phase, Phase::Ended(_))),
        nodes: (!nodes.is_empty()).then(|| nodes.into()),
        ran: None,
        phase,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(rest: &str) -> Phase {
        read(&format!("mine|1|RUNNING|1|2|n1|None\ncoop-00000000-0000-0000-0000-000000000001|7|{rest}\n"))[0]
            .phase
            .clone()
    }

    #[test]
    fn only_listed_states_are_final() {
        assert_eq!(phase("COMPLETING|1|2|n1|None"), Phase::Running);
        assert_eq!(phase("SOMETHING_NEW|1|2|n1|None"), Phase::Running);
        assert_eq!(phase("REQUEUE_HOLD|N/A|N/A||a|b"), Phase::Queued);
        assert_eq!(phase("OUT_OF_MEMORY|1|2|n1|None"), Phase::Ended(End::MemoryLimit));
        assert!(matches!(phase("NODE_FAIL|1|2|n1|NodeDown"), Phase::Ended(End::Fault(_))));
    }

    #[test]
    fn a_job_past_a_size_limit_is_stuck_and_one_past_a_count_limit_is_not() {
        assert_eq!(phase("PENDING|N/A|N/A||PartitionTimeLimit"), Phase::Stuck("PartitionTimeLimit".into()));
        assert_eq!(phase("PENDING|N/A|N/A||QOSMaxJobsPerUserLimit"), Phase::Queued);
    }
}
