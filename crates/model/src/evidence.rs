//! The three signed statements behind every posting. Their JSON is stored for ever, so fields may only be added.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::word_enum;
use crate::{AttemptId, Cores, Digest, JobRef, Name, Outcome, Owner, Rate, Timestamp};

/// A gridqueue's word that a BES may run one attempt, at one price.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub job: JobRef,
    /// The hash of the member's encoded `JobSpec`.
    pub spec: Digest,
    #[serde(flatten)]
    pub owner: Owner,
    pub groups: Vec<Name>,
    pub queue: Name,
    pub preemptible: bool,
    pub bes: Name,
    /// The BES's institution.
    pub provider: Name,
    pub cores: Cores,
    pub rate: Rate,
    pub time_limit_seconds: u64,
    /// Between SIGTERM and SIGKILL.
    pub grace_seconds: u64,
    pub assigned_at: Timestamp,
}

/// A BES's word on how an attempt ended. It signs one for each attempt, and never another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageRecord {
    pub attempt: AttemptId,
    pub bes: Name,
    pub outcome: Outcome,
    /// `None` if the job never started.
    pub started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    /// The batch system's own number for the job.
    pub batch_job: Option<String>,
}

impl UsageRecord {
    pub fn run_time(&self) -> Duration {
        self.started_at.map_or(Duration::ZERO, |start| self.ended_at.since(start))
    }
}

word_enum! {
    Ruling, "a ruling" {
        /// The member's one result: the user's institution pays.
        Accepted = "accepted",
        /// The user pays nothing, and the provider pays compensation unless the queue is preemptible.
        SiteFault = "site_fault",
    }
}

/// A gridqueue's word on who pays for an attempt that ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub attempt: AttemptId,
    /// The hash of the signed usage record that was judged.
    pub usage: Digest,
    pub ruling: Ruling,
    /// When the gridqueue learned of the end, on the clock of `assigned_at`.
    pub decided_at: Timestamp,
}

impl Assignment {
    /// The time run, but at most the limit plus grace, and at most what the gridqueue saw.
    pub fn billable_time(&self, usage: &UsageRecord, verdict: &Verdict) -> Duration {
        let limit = Duration::from_secs(self.time_limit_seconds.saturating_add(self.grace_seconds));
        usage.run_time().min(limit).min(verdict.decided_at.since(self.assigned_at))
    }
}
