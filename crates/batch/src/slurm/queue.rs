//! Reads `squeue`.

use std::time::Duration;

use gridcoop_model::Timestamp;

use super::clusters::Names;
use super::nodes::NodeLimits;
use super::states;
use crate::{Phase, Sighting, attempt_of};

/// With no widths, so nothing is cut short. The reason comes last, because it may be free text.
pub(super) const FORMAT: &str = "--Format=Name:|,JobID:|,Cluster:|,Partition:|,SubmitTime:|,NumNodes:|,State:|,\
                                 StartTime:|,EndTime:|,TimeUsed:|,NodeList:|,Reason:|";

/// Parts of the reasons for waiting that the job's own size causes.
const FOR_EVER: [&str; 6] = ["PartitionTimeLimit", "BadConstraints", "PerJob", "PerNode", "MaxMemPerLimit", "QOSMin"];
/// `PartitionConfig` may be a first guess, which the scheduler's next pass corrects.
const SETTLED_AFTER: Duration = Duration::from_secs(300);

pub(super) fn read(listing: &str, names: &Names, limits: &NodeLimits, now: Timestamp) -> Vec<Sighting> {
    listing.lines().filter_map(|line| sighting(line, names, limits, now)).collect()
}

fn sighting(line: &str, names: &Names, limits: &NodeLimits, now: Timestamp) -> Option<Sighting> {
    let fields: Vec<&str> = line.split('|').map(str::trim).collect();
    let [name, number, cluster, partition, submitted, count, state, start, end, used, nodes, reason, ..] = fields[..]
    else {
        return None;
    };
    let phase = match (states::end(state), state) {
        (Some(end), _) => Phase::Ended(end),
        (_, "PENDING") => {
            let is_settled = states::instant(submitted).is_some_and(|at| now.since(at) > SETTLED_AFTER);
            let obstacle = match reason {
                // Slurm gives these reasons also while nodes are down.
                "PartitionNodeLimit" | "PartitionConfig" => broken_node_limit(partition, count, limits)
                    .map(|limit| format!("{reason} ({limit})"))
                    .or_else(|| (reason == "PartitionConfig" && is_settled).then(|| reason.into())),
                _ => FOR_EVER.iter().any(|part| reason.contains(part)).then(|| reason.into()),
            };
            obstacle.map_or(Phase::Queued, Phase::Stuck)
        }
        (_, "COMPLETING" | "STAGE_OUT") => Phase::Completing,
        _ if state == "CONFIGURING" || nodes.is_empty() => Phase::Queued,
        _ => Phase::Running,
    };
    // Until then, the end is only the time limit's.
    let ended_at = states::instant(end).filter(|_| matches!(phase, Phase::Completing | Phase::Ended(_)));
    let started_at = states::instant(start);
    Some(Sighting {
        attempt: attempt_of(name)?,
        job: names.of(number, cluster),
        phase,
        started_at,
        ended_at,
        nodes: (!nodes.is_empty()).then(|| nodes.into()),
        ran: states::ran(started_at, ended_at, used),
    })
}

fn broken_node_limit(partition: &str, count: &str, limits: &NodeLimits) -> Option<String> {
    let (count, allowed): (u32, _) = (count.split('-').next()?.parse().ok()?, limits.get(partition)?);
    let (side, limit) = if count < *allowed.start() { ("least", allowed.start()) } else { ("most", allowed.end()) };
    (!allowed.contains(&count)).then(|| format!("a job in {partition} has at {side} {limit} nodes"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::End;

    /// `rest` begins at the number of nodes.
    fn seen(rest: &str) -> Sighting {
        seen_at(1, rest)
    }

    fn seen_at(now: i64, rest: &str) -> Sighting {
        let others = "Welcome\nmine|1|hill|wide|1|1|RUNNING|1|2|0:01|n1|None|";
        let listing = format!("{others}\ncoop-00000000-0000-0000-0000-000000000001|7|hill|wide|1|{rest}|\n");
        read(&listing, &Names::default(), &[("wide".into(), 2..=4)].into(), Timestamp::from_seconds(now)).remove(0)
    }

    #[test]
    fn only_listed_states_are_final() {
        assert_eq!(seen("1|SOMETHING_NEW|1|2|0:01|n1|None").phase, Phase::Running);
        assert_eq!(seen("1|REQUEUE_HOLD|N/A|N/A|0:00||a|b").phase, Phase::Queued);
        assert_eq!(seen("1|OUT_OF_MEMORY|1|2|0:01|n1|None").phase, Phase::Ended(End::MemoryLimit));
        for fault in ["NODE_FAIL", "PREEMPTED"] {
            assert!(matches!(seen(&format!("1|{fault}|1|2|0:01|n1|None")).phase, Phase::Ended(End::Fault(_))));
        }
    }

    #[test]
    fn a_completing_job_has_its_end_and_a_suspended_one_has_none() {
        let (completing, suspended) = (seen("1|COMPLETING|1|9|0:08|n1|None"), seen("1|SUSPENDED|1|99|0:08|n1|None"));
        assert_eq!((completing.phase, completing.ended_at), (Phase::Completing, Some(Timestamp::from_seconds(9))));
        assert_eq!((suspended.phase, suspended.ended_at), (Phase::Running, None));
    }

    #[test]
    fn the_time_used_is_told_only_after_a_suspension() {
        assert_eq!(seen("1|COMPLETED|100|200|1:40|n1|None").ran, None);
        assert_eq!(seen("1|COMPLETED|100|200|0:30|n1|None").ran, Some(Duration::from_secs(30)));
        assert_eq!(seen("1|RUNNING|100|3700|0:30|n1|None").ran, None);
    }

    #[test]
    fn a_job_past_a_size_limit_is_stuck_and_one_past_a_count_limit_is_not() {
        let phase = |reason| seen(&format!("2|PENDING|N/A|N/A|0:00||{reason}")).phase;
        assert_eq!(phase("PartitionTimeLimit"), Phase::Stuck("PartitionTimeLimit".into()));
        assert_eq!(phase("QOSMaxJobsPerUserLimit"), Phase::Queued);
    }

    #[test]
    fn a_job_within_the_partitions_node_limits_waits_for_nodes_that_are_down() {
        let phase = |count| seen(&format!("{count}|PENDING|N/A|N/A|0:00||PartitionNodeLimit")).phase;
        assert_eq!([1, 2, 4, 5].map(|count| phase(count) == Phase::Queued), [false, true, true, false]);
    }

    #[test]
    fn slurms_first_guess_at_a_reason_counts_only_once_it_has_lasted() {
        let phases = [2, 1000].map(|now| seen_at(now, "2|PENDING|N/A|N/A|0:00||PartitionConfig").phase);
        assert_eq!(phases, [Phase::Queued, Phase::Stuck("PartitionConfig".into())]);
    }
}
