//! States, and the legal moves between them.

use std::collections::BTreeMap;

use crate::text::word_enum;

word_enum! {
    /// What users see of a job or member.
    JobState, "a state" {
        Waiting = "waiting",
        Held = "held",
        Staging = "staging",
        /// In the site's own queue.
        Queued = "queued",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl JobState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

word_enum! {
    AttemptState, "an attempt's state" {
        Staging = "staging",
        Queued = "queued",
        Running = "running",
        /// It has its result, and waits for leave to write to outside targets, or is writing.
        Delivering = "delivering",
        Ended = "ended",
    }
}

impl AttemptState {
    /// An attempt only moves forward, so a late or repeated report changes nothing.
    pub fn advanced_to(self, reported: Self) -> Option<Self> {
        (reported > self).then_some(reported)
    }

    /// What a member shows while this attempt is its furthest.
    pub fn shown_as(self) -> JobState {
        match self {
            Self::Staging => JobState::Staging,
            Self::Queued => JobState::Queued,
            Self::Running | Self::Delivering => JobState::Running,
            Self::Ended => JobState::Waiting,
        }
    }
}

word_enum! {
    /// How an attempt ended, which says whose failure it was.
    Outcome, "an outcome" {
        Succeeded = "succeeded",
        /// The user's fault: an exit status, a limit, a missing program or output.
        Failed = "failed",
        /// Stopped because the gridqueue asked.
        Cancelled = "cancelled",
        /// The site's fault, on the batch system's word or because the BES lost it.
        SiteFault = "site_fault",
        /// Handed back before it started. It may be placed on the same BES again.
        Withdrawn = "withdrawn",
        /// Handed back before it started, by a BES that will never run this job.
        Refused = "refused",
    }
}

impl Outcome {
    /// The member's final state, if this outcome gives it one.
    pub fn result(self) -> Option<JobState> {
        match self {
            Self::Succeeded => Some(JobState::Succeeded),
            Self::Failed => Some(JobState::Failed),
            Self::Cancelled => Some(JobState::Cancelled),
            Self::SiteFault | Self::Withdrawn | Self::Refused => None,
        }
    }
}

/// How many members are in each state. States with none are left out.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts(BTreeMap<JobState, u32>);

impl Counts {
    pub fn add(&mut self, state: JobState, members: u32) {
        if members > 0 {
            *self.0.entry(state).or_default() += members;
        }
    }

    pub fn get(&self, state: JobState) -> u32 {
        self.0.get(&state).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (JobState, u32)> + '_ {
        self.0.iter().map(|(state, members)| (*state, *members))
    }

    /// A job's state: its furthest unfinished member's, or else the worst result.
    pub fn overall(&self) -> JobState {
        use JobState::{Cancelled, Failed, Held, Queued, Running, Staging, Succeeded, Waiting};
        let order = [Running, Queued, Staging, Waiting, Held, Failed, Cancelled];
        order.into_iter().find(|state| self.get(*state) > 0).unwrap_or(Succeeded)
    }
}

impl FromIterator<(JobState, u32)> for Counts {
    fn from_iter<I: IntoIterator<Item = (JobState, u32)>>(pairs: I) -> Self {
        let mut counts = Self::default();
        pairs.into_iter().for_each(|(state, members)| counts.add(state, members));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_unfinished_until_its_last_member_is() {
        let overall = |pairs: &[(JobState, u32)]| pairs.iter().copied().collect::<Counts>().overall();
        assert_eq!(overall(&[(JobState::Failed, 9), (JobState::Waiting, 1)]), JobState::Waiting);
        assert_eq!(overall(&[(JobState::Succeeded, 9), (JobState::Failed, 1)]), JobState::Failed);
        assert_eq!(overall(&[(JobState::Succeeded, 9), (JobState::Running, 0)]), JobState::Succeeded);
    }

    #[test]
    fn a_late_report_does_not_move_an_attempt_back() {
        assert_eq!(AttemptState::Running.advanced_to(AttemptState::Queued), None);
        assert_eq!(AttemptState::Staging.advanced_to(AttemptState::Running), Some(AttemptState::Running));
    }
}
