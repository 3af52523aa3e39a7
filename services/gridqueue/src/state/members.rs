//! A member's transitions. They all happen here, and follow from its attempts.

use std::collections::BTreeSet;

use gridcoop_model::{AttemptId, JobState, MemberId, Name, Outcome, Timestamp};

use super::State;
use super::rows::{Attempt, Job, Member};

/// How a member ended.
pub(super) struct Finish {
    pub state: JobState,
    pub attempt: Option<AttemptId>,
    pub exit_code: Option<i32>,
    pub message: String,
}

impl Finish {
    fn without_result(state: JobState, message: String) -> Self {
        Self { state, attempt: None, exit_code: None, message }
    }
}

impl State {
    /// Saves a member in the state of its furthest live attempt. With none it waits, if there is anything to wait for.
    pub(super) fn settle(&mut self, mut member: Member, now: Timestamp) {
        let cancelling = member.cancel_requested_at.is_some();
        let live =
            self.attempts_of(member.id).into_iter().filter(|attempt| !attempt.lost && (cancelling || !attempt.stop));
        let furthest = live.max_by_key(|attempt| attempt.state);
        if cancelling && furthest.is_none() {
            return self.finish(member, Finish::without_result(JobState::Cancelled, String::new()), now);
        }
        if furthest.is_none() && self.is_refused_everywhere(&self.jobs[&member.id.job]) {
            let said = &self.jobs[&member.id.job].tally.message;
            let message = if said.is_empty() { "every BES that could run it has refused it" } else { said }.into();
            return self.finish(member, Finish::without_result(JobState::Failed, message), now);
        }
        if furthest.is_none() && member.state != JobState::Waiting {
            member.waiting_since = now;
        }
        member.state = furthest.as_ref().map_or(JobState::Waiting, |attempt| attempt.state.shown_as());
        member.attempt = furthest.map(|attempt| attempt.id);
        self.save_member(member);
    }

    pub(super) fn finish(&mut self, member: Member, finish: Finish, now: Timestamp) {
        let Finish { state, attempt, exit_code, message } = finish;
        for other in self.attempts_of(member.id) {
            if other.lost {
                self.end_unreported(other, Outcome::SiteFault, "its BES did not come back in time", now);
            } else {
                self.save_attempt(Attempt { stop: true, ..other });
            }
        }
        let mut job = self.jobs[&member.id.job].clone();
        job.tally.exit_code = job.tally.exit_code.or(exit_code.filter(|code| *code != 0));
        if state == JobState::Failed && job.tally.message.is_empty() {
            job.tally.message =
                if job.array.is_some() { format!("member {}: {message}", member.id.index) } else { message.clone() };
        }
        job.count_finished(state, 1, now);
        self.save_member(Member { state, attempt, message, finished_at: Some(now), ..member });
        self.save_job(job);
    }

    /// After a site's fault the member starts again, elsewhere if it can, a bounded number of times.
    pub(super) fn retry_after_fault(&mut self, id: MemberId, bes: &Name, cause: &str, now: Timestamp) {
        let Some(mut member) = self.members.get(&id).cloned() else { return };
        let job = &self.jobs[&id.job];
        member.faults += 1;
        let covered = self.attempts_of(id).iter().any(|other| !other.lost && !other.stop);
        if !covered && member.cancel_requested_at.is_none() {
            let failure = if job.no_rerun {
                Some(format!("a fault at {bes}, and the job forbids reruns: {cause}"))
            } else if member.faults > self.rules.limits.max_retries {
                Some(format!("{} attempts met a site's fault, the last at {bes}: {cause}", member.faults))
            } else {
                None
            };
            if let Some(message) = failure {
                return self.finish(member, Finish::without_result(JobState::Failed, message), now);
            }
        }
        member.avoid.insert(bes.clone());
        let offline = self.beses.keys().filter(|name| !self.snapshots.contains_key(*name));
        if gridcoop_scheduler::check(&job.shape_avoiding(member.avoid.iter().chain(offline)), &job.queue, &self.fleet)
            .is_err()
        {
            member.avoid.clear();
        }
        self.settle(member, now);
    }

    /// Members are alike, so a BES that refuses one is ruled out for all. What then has nowhere to go fails.
    pub(super) fn rule_out(&mut self, id: MemberId, bes: &Name, cause: &str, now: Timestamp) {
        let Some(mut job) = self.jobs.get(&id.job).cloned() else { return };
        job.shape = job.shape_avoiding([bes]);
        if self.is_refused_everywhere(&job) {
            job.finish_undispatched(JobState::Failed, now);
            job.tally.message = format!("{bes} refused it, and no other BES could run it: {cause}");
        }
        self.save_job(job);
        for member in self.members_of(id.job) {
            // The BES that a member was to be retried at may be the one that refused.
            if member.id == id || member.state == JobState::Waiting || !member.avoid.is_empty() {
                self.settle(Member { avoid: BTreeSet::new(), ..member }, now);
            }
        }
    }

    fn is_refused_everywhere(&self, job: &Job) -> bool {
        !job.shape.avoid.is_empty() && gridcoop_scheduler::check(&job.shape, &job.queue, &self.fleet).is_err()
    }
}
