//! Follows a submitted attempt through the polls until it has ended.

use std::convert::Infallible;
use std::time::Duration;

use gridcoop_batch::{End, Phase, Sighting};
use gridcoop_model::{AttemptState, Outcome, Timestamp};
use gridcoop_runner::spool::streams;
use gridcoop_service_kit::now;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ending::Evidence;
use super::{Attempt, Ending};
use crate::journal::{Change, Submitted};
use crate::spool::Traces;

/// A cancellation that has had no effect is repeated this often.
const CANCEL_AGAIN_AFTER: Duration = Duration::from_secs(10);
const TAIL_EVERY: Duration = Duration::from_millis(300);
/// With more jobs than this, each is tailed less often, so that the file system's load stays level.
const JOBS_TAILED_AT_FULL_RATE: u32 = 100;

/// What is known of the batch job so far.
struct Trail {
    submitted: Submitted,
    started_at: Option<Timestamp>,
    seen_running_at: Option<Timestamp>,
    cancelled: Option<Instant>,
    /// When it was first seen to be over, or missed.
    over_since: Option<Instant>,
    word: Option<Sighting>,
}

impl Attempt {
    pub(super) async fn follow(&self, submitted: Submitted, started_at: Option<Timestamp>) -> Ending {
        let mut trail =
            Trail { submitted, started_at, seen_running_at: None, cancelled: None, over_since: None, word: None };
        let running = Notify::new();
        let ending = tokio::select! {
            ending = self.watch(&mut trail, &running) => ending,
            never = self.tail(&running) => match never {},
        };
        Ending { batch_job: trail.submitted.job, ..ending }
    }

    async fn tail(&self, running: &Notify) -> Infallible {
        running.notified().await;
        let pause = || TAIL_EVERY * (1 + self.site.roster().load().jobs / JOBS_TAILED_AT_FULL_RATE);
        let logs = streams(self.spec.stdout.as_ref(), self.spec.stderr.as_ref());
        self.site.stager.tail(&self.assign.assignment, &self.place.folder(), logs, pause).await;
        std::future::pending().await
    }

    async fn watch(&self, trail: &mut Trail, running: &Notify) -> Ending {
        if trail.started_at.is_none() {
            self.advance(AttemptState::Queued, trail);
        }
        let mut asked = Instant::now();
        self.site.batch.expect_news();
        loop {
            let poll = tokio::select! {
                poll = self.site.polls.after(asked) => poll,
                () = self.signals.stop.cancelled(), if trail.cancelled.is_none() => {
                    match self.hand_back(trail, Outcome::Cancelled, "").await {
                        Some(ending) => return ending,
                        None => self.cancel(trail),
                    }
                    continue;
                }
            };
            asked = poll.began;
            let seen = poll.find(self.assignment.attempt, trail.submitted.job.as_deref());
            trail.submitted.job = trail.submitted.job.take().or_else(|| Some(seen?.job.clone()));
            let ending = match seen.map(|seen| (seen, &seen.phase)) {
                Some((seen, Phase::Running)) => {
                    running.notify_one();
                    self.saw_running(trail, seen);
                    None
                }
                Some((_, Phase::Queued | Phase::Stuck(_))) if trail.started_at.is_some() => {
                    // Its runner would find the claim taken, so the job is as good as lost.
                    self.cancel(trail);
                    self.conclude(trail, Some(&End::Fault("the batch system put it back in its queue".into()))).await
                }
                Some((_, Phase::Stuck(reason))) => {
                    self.hand_back(trail, Outcome::Refused, &format!("the batch system will never start it: {reason}"))
                        .await
                }
                Some((_, Phase::Completing)) => None,
                Some((_, Phase::Queued)) => self.saw_queued(trail).await,
                Some((seen, Phase::Ended(end))) => {
                    trail.word = Some(seen.clone());
                    self.conclude(trail, Some(end)).await
                }
                None => self.conclude(trail, None).await,
            };
            match ending {
                Some(ending) => return ending,
                None if trail.over_since.is_none()
                    && trail.cancelled.is_some_and(|at| at.elapsed() > CANCEL_AGAIN_AFTER) =>
                {
                    self.cancel(trail);
                }
                None => {}
            }
        }
    }

    fn advance(&self, state: AttemptState, trail: &Trail) {
        self.site.roster().advance(self.assignment.attempt, state, trail.submitted.job.as_deref(), trail.started_at);
    }

    fn cancel(&self, trail: &mut Trail) {
        trail.cancelled = Some(Instant::now());
        trail.submitted.job.iter().for_each(|job| self.site.polls.cancel(job));
    }

    fn saw_running(&self, trail: &mut Trail, seen: &Sighting) {
        (trail.seen_running_at, trail.over_since) = (Some(now()), None);
        if trail.started_at.is_none() {
            let start = *trail.started_at.insert(seen.started_at.unwrap_or_else(now));
            self.site.journal.note(self.assignment.attempt, Change::Started(start));
            self.advance(AttemptState::Running, trail);
        }
    }

    async fn saw_queued(&self, trail: &mut Trail) -> Option<Ending> {
        trail.over_since = None;
        if now().since(trail.submitted.at) < self.site.config.max_queue_wait() {
            return None;
        }
        self.hand_back(trail, Outcome::Withdrawn, "it waited too long in the site's queue").await
    }

    /// `None` if the job has started after all.
    async fn hand_back(&self, trail: &mut Trail, outcome: Outcome, cause: &str) -> Option<Ending> {
        self.withdraw().await.then(|| {
            self.cancel(trail);
            Ending::unstarted(outcome, cause.into(), now())
        })
    }

    /// For a job that has ended, or with no `end` is missing. `None` while its status file may still turn up.
    async fn conclude(&self, trail: &mut Trail, end: Option<&End>) -> Option<Ending> {
        let waited = trail.over_since.get_or_insert_with(Instant::now).elapsed() >= self.site.config.spool_delay();
        let remembered = trail.word.as_ref().and_then(|word| match &word.phase {
            Phase::Ended(end) => Some(end),
            _ => None,
        });
        let (end, stop_asked) = (end.or(remembered), self.signals.stop.is_cancelled());
        let mut traces = self.place.traces().await;
        if traces.status.is_none() {
            // A job that is missing from one reply may be back in the next, and its claim must then be free.
            if (end.is_some() || waited) && self.withdraw().await {
                traces = Traces { claimed_at: None, ..traces };
            } else if !waited && end.is_none_or(|end| *end == End::Exited && !stop_asked) {
                return None;
            } else {
                traces.claimed_at.get_or_insert(trail.submitted.at);
            }
        }
        let evidence = Evidence {
            end,
            traces,
            stop_asked,
            started_at: trail.word.as_ref().and_then(|word| word.started_at).or(trail.started_at),
            ended_at: trail.word.as_ref().and_then(|word| word.ended_at),
            seen_running_at: trail.seen_running_at,
            now: now(),
        };
        Some(evidence.judge(&self.spec.resources))
    }
}
