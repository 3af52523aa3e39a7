//! Room is counted over a whole BES, so a job with a deadline may find its own scattered over nodes, and not start.

use std::collections::BTreeMap;
use std::time::Duration;

use gridcoop_model::{AttemptId, AttemptState, Footprint, Timestamp};

use super::State;
use super::rows::Attempt;

/// A batch system that has room starts a job sooner than this.
const PATIENCE: Duration = Duration::from_secs(15);

impl State {
    /// Evicts on as many nodes as such an attempt needs, and gives the time at which to look again.
    ///
    /// The first try takes the rest of a node to be idle. The site's own jobs may hold it, so the second does not.
    pub(crate) fn gather_room(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.rules.queue.max_delay?;
        let is_queued = |attempt: &&Attempt| {
            attempt.state == AttemptState::Queued
                && attempt.footprint.cores.0 > 1
                && !attempt.stop
                && attempt.start_by > Some(now)
        };
        let next_try = |attempt: &Attempt| {
            let (tries, last) = self.gathered_for.get(&attempt.id).copied().unwrap_or((0, attempt.queued_at?));
            (tries < 2).then_some((attempt.id, tries, last + PATIENCE))
        };
        let own = self.own_attempts.values().flatten().map(|id| &self.attempts[id]);
        let mut again = Vec::new();
        for (id, tries, due) in own.filter(is_queued).filter_map(next_try).collect::<Vec<_>>() {
            if let Some(victims) = (due <= now).then(|| self.victims_by_node(&self.attempts[&id], tries == 0)).flatten()
            {
                self.gathered_for.insert(id, (tries + 1, now));
                victims.into_iter().for_each(|victim| self.evict(victim, now));
            }
            again.push(if due > now { due } else { now + PATIENCE });
        }
        again.into_iter().min()
    }

    /// The newest attempts that make room on one node, for each of the job's nodes. `None` if none would help now.
    fn victims_by_node(&self, stuck: &Attempt, counts_idle: bool) -> Option<Vec<AttemptId>> {
        let job = self.jobs.get(&stuck.member.job)?.as_seen_by(self.members.get(&stuck.member)?);
        let (need, nodes) = (job.shape.resources.per_node(), job.shape.resources.node_count() as usize);
        let kinds = &self.beses.get(&stuck.bes)?.links.get(&stuck.queue)?.offer.nodes;
        let here = || self.attempts.values().filter(|other| other.bes == stuck.bes && !other.lost);
        let is_one_node = kinds.iter().map(|kind| kind.count).sum::<u32>() < 2;
        if is_one_node || self.snapshots.get(&stuck.bes)?.contested || here().any(|other| other.stop) {
            return None;
        }
        let is_evictable = |other: &&Attempt| {
            other.state == AttemptState::Running
                && self.rules.queue_named(&other.queue).is_some_and(|it| it.preemptible)
        };
        let mut newest: Vec<_> = here().filter(is_evictable).collect();
        newest.sort_by_key(|other| std::cmp::Reverse((other.started_at, other.id)));
        let size =
            kinds.iter().map(|kind| kind.size).filter(|size| need.fits_in(*size)).min_by_key(|size| size.cores)?;
        let mut taken: BTreeMap<&String, (Footprint, Vec<_>)> = BTreeMap::new();
        for (node, footprint) in
            here().filter(|_| counts_idle).filter_map(|it| Some((it.nodes.as_ref()?, it.footprint)))
        {
            let (idle, _) = taken.entry(node).or_insert((size, Vec::new()));
            *idle = idle.minus(footprint);
        }
        // A job that named no memory holds an unknown amount, so only cores and GPUs are compared.
        let is_enough = |free: Footprint| free.cores >= need.cores && free.gpus >= need.gpus;
        // Had a node that much idle, the job would have started there.
        taken.retain(|_, (idle, _)| !is_enough(*idle));
        let (mut victims, mut freed_nodes) = (Vec::new(), 0);
        for other in newest {
            let Some(node) = other.nodes.as_ref().filter(|nodes| !nodes.contains([',', '[', '+', ' '])) else {
                continue;
            };
            let (held, attempts) = taken.entry(node).or_default();
            if !is_enough(*held) {
                *held = held.plus(other.footprint);
                attempts.push(other.id);
                if is_enough(*held) {
                    victims.append(attempts);
                    freed_nodes += 1;
                }
            }
            if freed_nodes == nodes {
                return Some(victims);
            }
        }
        None
    }
}
