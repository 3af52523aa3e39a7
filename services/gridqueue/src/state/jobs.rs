//! What users do to jobs: submit and cancel.

use std::collections::BTreeSet;

use gridcoop_model::{JobId, JobRef, JobSpec, JobState, MemberId, Name, Owner, Timestamp};
use gridcoop_scheduler::Unrunnable;

use super::State;
use super::rows::{Attempt, Job, Member, Tally, shape_of};

impl State {
    pub(crate) fn submit(
        &mut self,
        id: JobId,
        queue: &Name,
        owner: Owner,
        spec: &JobSpec,
        now: Timestamp,
    ) -> Result<(), Unrunnable> {
        let shape = shape_of(spec, owner, BTreeSet::new());
        gridcoop_scheduler::check(&shape, queue, &self.fleet)?;
        self.save_job(Job {
            id,
            queue: queue.clone(),
            shape: shape.into(),
            array: spec.array.clone().map(Into::into),
            no_rerun: spec.no_rerun,
            input: spec.input_size(),
            submitted_at: now,
            tally: Tally { undispatched: spec.member_count(), ..Tally::default() },
        });
        Ok(())
    }

    /// Whether there was anything to cancel.
    pub(crate) fn cancel(&mut self, id: JobRef, now: Timestamp) -> bool {
        let Some(mut job) = self.jobs.get(&id.job).cloned() else { return false };
        let members = match id.member {
            None => {
                job.tally.cancel_requested_at.get_or_insert(now);
                job.finish_undispatched(JobState::Cancelled, now);
                self.save_job(job);
                self.members_of(id.job)
            }
            Some(index) => match job.undispatched_position(index) {
                Some(position) => {
                    let member = Member::new(&job, index);
                    job.tally.skipped.insert(position);
                    job.tally.undispatched -= 1;
                    self.save_job(job);
                    vec![member]
                }
                None => match self.members.get(&MemberId { job: id.job, index }) {
                    Some(member) => vec![member.clone()],
                    None => return false,
                },
            },
        };
        for mut member in members {
            member.cancel_requested_at.get_or_insert(now);
            for attempt in self.attempts_of(member.id) {
                self.save_attempt(Attempt { stop: true, ..attempt });
            }
            self.settle(member, now);
        }
        true
    }
}
