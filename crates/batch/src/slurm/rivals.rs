//! Whether the site's own jobs wait for a partition's nodes.

use std::collections::BTreeSet;

use crate::attempt_of;

/// For `squeue`. The name comes last, because anybody chooses it.
pub(super) const JOBS: &str = "--Format=Reason:|,Partition:|,Name:|";
/// For `sinfo`.
pub(super) const NODES: &str = "--format=%N|%R";
/// How the reasons begin of jobs that would start if there were room.
const FOR_ROOM: [&str; 6] =
    ["Resources", "Priority", "None", "WaitingForScheduling", "ReqNodeNotAvail", "Nodes required for job"];

/// The partitions in which jobs that are not ours wait for room.
pub(super) fn partitions_wanted(jobs: &str) -> BTreeSet<&str> {
    let wanted = jobs.lines().filter_map(|line| {
        let [reason, partitions, name] = line.splitn(3, '|').collect::<Vec<_>>()[..] else { return None };
        let lacks_room = FOR_ROOM.iter().any(|known| reason.starts_with(known));
        (lacks_room && attempt_of(name.trim_end_matches('|')).is_none()).then_some(partitions)
    });
    wanted.flat_map(|partitions| partitions.split(',')).collect()
}

pub(super) fn share_a_node(nodes: &str, ours: &str, others: &BTreeSet<&str>) -> bool {
    let places = || nodes.lines().filter_map(|line| line.trim().split_once('|'));
    let own: BTreeSet<_> = places().filter(|(_, partition)| *partition == ours).map(|(node, _)| node).collect();
    places().any(|(node, partition)| others.contains(partition) && own.contains(node))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sites_own_jobs_that_lack_room_on_our_nodes_are_rivals() {
        let jobs = "Resources|batch|coop-00000000-0000-0000-0000-000000000001|\nJobHeldUser|batch|Priority|\n\
                    Priority|gpu,short|a|b|\n";
        assert_eq!(Vec::from_iter(partitions_wanted(jobs)), ["gpu", "short"]);
        let nodes = "g1|gpu\nn1|batch\nn1|short\n";
        assert_eq!(["gpu", "short"].map(|other| share_a_node(nodes, "batch", &[other].into())), [false, true]);
    }
}
