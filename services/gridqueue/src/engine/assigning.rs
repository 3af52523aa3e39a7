//! Signed assignments, and the members' specs that go with them.

use std::collections::HashMap;
use std::sync::Arc;

use gridcoop_model::{Assignment, JobId};
use gridcoop_proto::{encode_spec, v1};
use gridcoop_service_kit::hashing::hash;
use gridcoop_service_kit::keys::SigningKey;
use gridcoop_service_kit::tokens::Statement;
use prost::bytes::Bytes;
use sqlx::PgConnection;

use crate::db::read::{self, Details};
use crate::state::State;
use crate::state::rows::Attempt;

/// Enough that the arrays being dispatched are read once, and few enough that large specs cannot fill memory.
const CACHED_JOBS: usize = 64;

pub(super) struct Assigner {
    key: Arc<SigningKey>,
    details: HashMap<JobId, Details>,
}

impl Assigner {
    pub(super) fn new(key: Arc<SigningKey>) -> Self {
        Self { key, details: HashMap::new() }
    }

    pub(super) fn remember(&mut self, job: JobId, details: Details) {
        self.details.insert(job, details);
    }

    /// Must come before `spec` or `assign` for these jobs, in the same round.
    pub(super) async fn recall(
        &mut self,
        db: &mut PgConnection,
        jobs: impl Iterator<Item = JobId>,
    ) -> sqlx::Result<()> {
        let missing: Vec<_> = jobs.filter(|job| !self.details.contains_key(job)).collect();
        if !missing.is_empty() {
            self.details.extend(read::details(db, &missing).await?);
        }
        Ok(())
    }

    pub(super) fn end_round(&mut self) {
        if self.details.len() > CACHED_JOBS {
            self.details.clear();
        }
    }

    /// The same bytes each time, so that an assignment that is sent again still matches.
    pub(super) fn spec(&self, attempt: &Attempt) -> Bytes {
        let spec = &self.details[&attempt.member.job].spec;
        if spec.array.is_some() {
            encode_spec(&spec.member(attempt.member.index).unwrap_or_default())
        } else {
            encode_spec(spec)
        }
    }

    pub(super) fn assign(&self, state: &State, attempt: &Attempt) -> v1::Assign {
        let job = state.job(attempt.member.job).expect("a job with a new attempt is unfinished");
        let (rules, resources, spec) = (&state.rules, &job.shape.resources, self.spec(attempt));
        let assignment = Assignment {
            attempt: attempt.id,
            job: job.reference(attempt.member.index),
            spec: hash(&spec),
            owner: job.shape.owner.clone(),
            groups: self.details[&job.id].groups.clone(),
            queue: rules.queue.name.clone(),
            preemptible: rules.queue.preemptible,
            bes: attempt.bes.clone(),
            provider: state.beses()[&attempt.bes].institution.clone(),
            cores: attempt.footprint.cores,
            rate: rules.prices.rate(resources, rules.queue.price_factor),
            time_limit_seconds: resources.time_limit().as_secs_f64().ceil() as u64,
            grace_seconds: rules.limits.grace.0.as_secs(),
            assigned_at: attempt.assigned_at,
        };
        v1::Assign { assignment: assignment.sign(&self.key), spec }
    }
}
