//! Life in a site's queue: which of the BES's jobs really wait there, how many may, and how long a new one would.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use gridcoop_batch::{Phase, Sighting};
use gridcoop_model::{AttemptId, Timestamp};

/// A job that has waited through this many polls beside idle cores is kept from them, by a reservation or a limit.
const POLLS_OF_PATIENCE: u32 = 30;
/// What a site that is full is taken to need until more is known.
const ASSUMED_WAIT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Waits {
    queued_since: HashMap<AttemptId, Timestamp>,
    /// Those that wait behind the site's own users, not just for the scheduler's next pass.
    blocked: HashSet<AttemptId>,
    /// A moving mean of what blocked jobs waited.
    learned: Option<Duration>,
    /// The batch system's latest estimate for any of them.
    promised: Option<Timestamp>,
}

impl Waits {
    /// `full_at` is when a survey found no idle core, if the last one did.
    pub(crate) fn observe(
        &mut self,
        sightings: &[&Sighting],
        full_at: Option<Timestamp>,
        poll: Duration,
        now: Timestamp,
    ) {
        let queued = || sightings.iter().filter(|seen| seen.phase == Phase::Queued);
        for seen in sightings.iter().filter(|seen| seen.phase != Phase::Queued && self.blocked.contains(&seen.attempt))
        {
            let waited = now.since(self.queued_since[&seen.attempt]);
            self.learned = Some(self.learned.map_or(waited, |mean| (mean * 3 + waited) / 4));
        }
        let since = |attempt| self.queued_since.get(&attempt).copied().unwrap_or(now);
        self.queued_since = queued().map(|seen| (seen.attempt, since(seen.attempt))).collect();
        let is_blocked = |(attempt, since): &(&AttemptId, &Timestamp)| {
            self.blocked.contains(attempt) || full_at > Some(**since) || now.since(**since) > poll * POLLS_OF_PATIENCE
        };
        self.blocked = self.queued_since.iter().filter(is_blocked).map(|(attempt, _)| *attempt).collect();
        self.promised = queued().filter_map(|seen| seen.started_at).max();
    }

    pub(crate) fn is_stalled(&self) -> bool {
        !self.blocked.is_empty()
    }

    pub(crate) fn blocked(&self) -> impl Iterator<Item = AttemptId> {
        self.blocked.iter().copied()
    }

    /// Whether more are queued than may be, and it is not yet known whether they are blocked.
    pub(crate) fn is_in_doubt(&self, max_queued: u32) -> bool {
        self.queued_since.len() > (max_queued as usize).max(self.blocked.len())
    }

    /// The newest of the blocked jobs, past the number that may wait.
    pub(crate) fn surplus(&self, max_queued: u32) -> HashSet<AttemptId> {
        let mut blocked: Vec<_> = self.blocked.iter().map(|attempt| (self.queued_since[attempt], *attempt)).collect();
        blocked.sort_unstable();
        blocked.into_iter().skip(max_queued as usize).map(|(_, attempt)| attempt).collect()
    }

    /// `estimate` is the batch system's for a new job.
    pub(crate) fn expected(&self, estimate: Option<Timestamp>, now: Timestamp) -> Duration {
        let told = self.promised.or(estimate).map(|start| start.since(now)).filter(|wait| !wait.is_zero());
        let longest = self.blocked.iter().map(|attempt| now.since(self.queued_since[attempt])).max();
        // The batch system plans with time limits, which jobs seldom use up, so experience counts first.
        let wait = self.learned.or(told).unwrap_or(ASSUMED_WAIT).max(longest.unwrap_or_default());
        Duration::from_secs(wait.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Duration = Duration::from_secs(1);

    fn observe(waits: &mut Waits, second: i64, full_at: Option<i64>, jobs: &[(u128, Phase)]) {
        let sighting = |(number, phase): &(u128, Phase)| Sighting {
            attempt: AttemptId(uuid::Uuid::from_u128(*number)),
            job: number.to_string(),
            phase: phase.clone(),
            started_at: None,
            ended_at: None,
            nodes: None,
            ran: None,
        };
        let sightings: Vec<_> = jobs.iter().map(sighting).collect();
        waits.observe(
            &Vec::from_iter(&sightings),
            full_at.map(Timestamp::from_seconds),
            POLL,
            Timestamp::from_seconds(second),
        );
    }

    #[test]
    fn only_jobs_that_are_blocked_count_against_the_bound_and_the_newest_go_first() {
        let (mut waits, queued) = (Waits::default(), [3, 1, 2].map(|number| (number, Phase::Queued)));
        observe(&mut waits, 1, Some(0), &queued[..1]);
        observe(&mut waits, 2, Some(0), &queued);
        assert!(waits.is_in_doubt(2) && !waits.is_stalled() && waits.surplus(0).is_empty());
        observe(&mut waits, 4, Some(3), &queued);
        assert_eq!(Vec::from_iter(waits.surplus(2)), [AttemptId(uuid::Uuid::from_u128(2))]);
    }

    #[test]
    fn a_job_that_waits_beside_idle_cores_stalls_the_site_and_its_wait_is_learned() {
        let (mut waits, at) = (Waits::default(), Timestamp::from_seconds);
        assert_eq!(waits.expected(Some(at(7200)), at(0)).as_secs(), 7200);
        observe(&mut waits, 0, None, &[(1, Phase::Queued)]);
        observe(&mut waits, 31, None, &[(1, Phase::Queued)]);
        assert!(waits.is_stalled());
        observe(&mut waits, 40, None, &[(1, Phase::Running)]);
        assert_eq!((waits.is_stalled(), waits.expected(Some(at(7200)), at(40)).as_secs()), (false, 40));
    }
}
