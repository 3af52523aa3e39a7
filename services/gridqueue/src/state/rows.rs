//! Jobs, members, attempts and BESes, as a round sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use gridcoop_model::{
    Array, AttemptId, AttemptState, BesOffer, Bytes, Footprint, JobId, JobRef, JobSpec, JobState, MemberId, Name,
    Outcome, Owner, Timestamp,
};
use gridcoop_proto::v1;
use gridcoop_scheduler::Shape;

/// The part of a spec that placement reads. Only this stays in memory while a job waits.
pub(crate) fn needs_of(spec: &JobSpec) -> JobSpec {
    JobSpec {
        resources: spec.resources.clone(),
        array: spec.array.clone(),
        bes: spec.bes.clone(),
        private: spec.private,
        no_rerun: spec.no_rerun,
        ..JobSpec::default()
    }
}

pub(crate) fn shape_of(needs: &JobSpec, owner: Owner, avoid: BTreeSet<Name>) -> Shape {
    Shape { resources: needs.resources.clone(), owner, bes: needs.bes.clone(), private: needs.private, avoid }
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub id: JobId,
    pub queue: Name,
    /// Its `avoid` holds the BESes that have refused the job.
    pub shape: Arc<Shape>,
    pub array: Option<Arc<Array>>,
    pub no_rerun: bool,
    pub input: Bytes,
    pub submitted_at: Timestamp,
    pub tally: Tally,
}

/// How far a job's members have come.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    pub next_position: u32,
    /// Positions from `next_position` on whose members were cancelled alone.
    pub skipped: BTreeSet<u32>,
    pub undispatched: u32,
    pub undispatched_state: Option<JobState>,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub attempts: u32,
    pub exit_code: Option<i32>,
    pub message: String,
    pub started_at: Option<Timestamp>,
    pub cancel_requested_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Job {
    pub(crate) fn member_count(&self) -> u32 {
        self.array.as_ref().map_or(1, |array| array.count())
    }

    pub(crate) fn unfinished(&self) -> u32 {
        self.member_count() - self.tally.succeeded - self.tally.failed - self.tally.cancelled
    }

    /// How many undispatched members may start now. A member that came back keeps its place under the array's limit.
    pub(crate) fn startable(&self) -> u32 {
        let dispatched = self.unfinished() - self.tally.undispatched;
        let limit = self.array.as_ref().and_then(|array| array.max_live());
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(dispatched)).min(self.tally.undispatched)
    }

    /// The position of an array's member that waits without a row.
    pub(crate) fn undispatched_position(&self, index: u32) -> Option<u32> {
        let Tally { undispatched, next_position, skipped, .. } = &self.tally;
        let position = self.array.as_ref()?.position_of(index)?;
        (*undispatched > 0 && position >= *next_position && !skipped.contains(&position)).then_some(position)
    }

    /// Takes the next undispatched member, and gives its index.
    pub(crate) fn take_next(&mut self) -> u32 {
        while self.tally.skipped.remove(&self.tally.next_position) {
            self.tally.next_position += 1;
        }
        let position = self.tally.next_position;
        self.tally.next_position += 1;
        self.tally.undispatched -= 1;
        self.array.as_ref().map_or(0, |array| array.index_at(position).expect("an undispatched member has a position"))
    }

    pub(crate) fn count_finished(&mut self, state: JobState, members: u32, now: Timestamp) {
        match state {
            JobState::Succeeded => self.tally.succeeded += members,
            JobState::Cancelled => self.tally.cancelled += members,
            _ => self.tally.failed += members,
        }
        if self.unfinished() == 0 {
            self.tally.finished_at = Some(now);
        }
    }

    pub(crate) fn finish_undispatched(&mut self, state: JobState, now: Timestamp) {
        let members = std::mem::take(&mut self.tally.undispatched);
        if members > 0 {
            self.tally.undispatched_state = Some(state);
            self.count_finished(state, members, now);
        }
    }

    pub(crate) fn reference(&self, index: u32) -> JobRef {
        JobRef { job: self.id, member: self.array.as_ref().map(|_| index) }
    }

    /// The job's shape for a member that also avoids these BESes.
    pub(crate) fn shape_avoiding<'a>(&self, more: impl IntoIterator<Item = &'a Name>) -> Arc<Shape> {
        let mut shape = self.shape.clone();
        for bes in more {
            Arc::make_mut(&mut shape).avoid.insert(bes.clone());
        }
        shape
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Member {
    pub id: MemberId,
    pub state: JobState,
    pub attempts: u32,
    pub faults: u32,
    /// BESes at which it met a site's fault.
    pub avoid: BTreeSet<Name>,
    pub attempt: Option<AttemptId>,
    pub message: String,
    pub waiting_since: Timestamp,
    pub cancel_requested_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Member {
    pub(crate) fn new(job: &Job, index: u32) -> Self {
        Self {
            id: MemberId { job: job.id, index },
            state: JobState::Waiting,
            attempts: 0,
            faults: 0,
            avoid: BTreeSet::new(),
            attempt: None,
            message: String::new(),
            waiting_since: job.submitted_at,
            cancel_requested_at: None,
            finished_at: None,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Attempt {
    pub id: AttemptId,
    pub member: MemberId,
    pub number: u32,
    pub queue: Name,
    pub bes: Name,
    pub footprint: Footprint,
    /// From assignment to start, as predicted.
    pub lead: Duration,
    pub run: Duration,
    pub longest: Duration,
    pub assigned_at: Timestamp,
    pub state: AttemptState,
    /// Its BES is to end it.
    pub stop: bool,
    /// Its BES has been away too long. It holds nothing, but may yet return with a result.
    pub lost: bool,
    pub batch_job: Option<String>,
    pub queued_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub lost_at: Option<Timestamp>,
    pub ending: Option<Box<Ending>>,
}

#[derive(Debug, Clone)]
pub(crate) struct Ending {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub accepted: bool,
    pub exit_code: Option<i32>,
    pub message: String,
    pub results: Option<v1::Results>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Bes {
    pub institution: Name,
    pub faults_in_a_row: u32,
    pub resting_until: Option<Timestamp>,
    /// By queue.
    pub links: BTreeMap<Name, Link>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Link {
    pub offer: BesOffer,
    pub open: bool,
}
