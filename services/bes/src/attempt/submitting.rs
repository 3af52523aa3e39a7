//! Stages an attempt and gives it to the batch system, at most once.

use std::time::Duration;

use gridcoop_batch::{Refusal, Request};
use gridcoop_model::Outcome;
use gridcoop_runner::spool::{Order, RUNNER_LOG};
use gridcoop_service_kit::now;
use gridcoop_service_kit::retry::Backoff;
use tokio::time::Instant;

use super::{Attempt, Ending};
use crate::Backend;
use crate::journal::{Change, Submitted};

/// A controller that was stalled may take the question before the submission, so it is asked more than once.
const LOOKS_FOR_THE_TAG: u32 = 3;

fn unstarted(outcome: Outcome, message: impl Into<String>) -> Ending {
    Ending::unstarted(outcome, message.into(), now())
}

impl Attempt {
    pub(super) async fn submit(&self) -> Result<Submitted, Ending> {
        let unusable = |error| unstarted(Outcome::SiteFault, format!("cannot make its folder: {error}"));
        let job = if self.place.prepare().await.map_err(unusable)? {
            let staged = self.signals.stop.run_until_cancelled(self.stage()).await;
            let staged = staged.ok_or_else(|| unstarted(Outcome::Cancelled, ""))?;
            staged.map_err(|error| unstarted(Outcome::SiteFault, format!("cannot stage its inputs: {error}")))?;
            self.hand_in().await?
        } else {
            self.look_for_tag(Outcome::Withdrawn, "its BES was restarted while submitting it".into()).await?
        };
        let submitted = Submitted { job, at: now() };
        self.site.journal.note(self.assignment.attempt, Change::Submitted(submitted.clone()));
        Ok(submitted)
    }

    async fn stage(&self) -> Result<(), gridcoop_staging::Error> {
        if !self.spec.inputs.is_empty() {
            let _turn = self.site.transfers.acquire().await;
            self.site.stager.stage_in(&self.assign, &self.spec, &self.place.job()).await?;
        }
        Ok(self.place.write_order(&self.order()).await?)
    }

    fn order(&self) -> Order {
        let spec = self.spec.clone();
        let mut environment = spec.environment;
        environment.insert("COOP_JOB_ID".into(), self.assignment.job.job.to_string());
        environment.insert("COOP_CORES".into(), self.assignment.cores.0.to_string());
        environment.insert("COOP_BES".into(), self.assignment.bes.to_string());
        Order {
            executable: spec.executable,
            arguments: spec.arguments,
            environment,
            directory: spec.directory,
            stdin: spec.stdin,
            stdout: spec.stdout,
            stderr: spec.stderr,
            time_limit: spec.resources.time_limit(),
            grace: Duration::from_secs(self.assignment.grace_seconds),
            memory_limit: spec.resources.memory.filter(|_| self.site.config.backend == Backend::Local),
        }
    }

    fn request(&self) -> Request {
        let (roster, resources) = (self.site.roster(), self.spec.resources.clone());
        let survey = roster.survey();
        let is_asked = |feature: &&String| feature.parse().is_ok_and(|name| resources.features.contains(&name));
        let time = resources.time_limit() + Duration::from_secs(self.assignment.grace_seconds);
        Request {
            attempt: self.assignment.attempt,
            terms: self.site.config.terms(),
            run_as: None,
            time: survey.max_time.map_or(time, |max| time.min(max)),
            features: survey.features.iter().filter(is_asked).cloned().collect(),
            command: vec![self.site.runner.clone(), "runner".into(), self.place.path.to_string_lossy().into()],
            log: self.place.path.join(RUNNER_LOG),
            resources,
        }
    }

    async fn hand_in(&self) -> Result<Option<String>, Ending> {
        let (config, request, began) = (&self.site.config, self.request(), Instant::now());
        let mut backoff = Backoff::new(config.poll(), config.poll() * 32);
        loop {
            let turn = self.signals.stop.run_until_cancelled(self.site.submissions.acquire()).await;
            let turn = turn.ok_or_else(|| unstarted(Outcome::Cancelled, ""))?;
            let answer = self.site.batch.submit(&request).await;
            drop(turn);
            match answer {
                Ok(job) => return Ok(Some(job)),
                Err(Refusal::Never(words)) => return Err(unstarted(Outcome::Refused, words)),
                Err(Refusal::Unanswered(words)) => return self.look_for_tag(Outcome::Withdrawn, words).await,
                Err(Refusal::Failed(words)) => return self.look_for_tag(Outcome::SiteFault, words).await,
                Err(Refusal::NotNow(words)) if began.elapsed() >= config.max_queue_wait() => {
                    return Err(unstarted(Outcome::Withdrawn, words));
                }
                Err(Refusal::NotNow(words)) => tracing::info!(words, "the batch system takes no more jobs now"),
            }
            self.signals.stop.run_until_cancelled(backoff.pause()).await;
        }
    }

    /// Finds out whether a submission arrived. If none is found, taking the claim makes sure that none ever starts.
    async fn look_for_tag(&self, outcome: Outcome, cause: String) -> Result<Option<String>, Ending> {
        tracing::warn!(cause, "looking for its tag");
        let mut asked = Instant::now();
        for _ in 0..LOOKS_FOR_THE_TAG {
            let Some(poll) = self.signals.stop.run_until_cancelled(self.site.polls.after(asked)).await else { break };
            if let Some(seen) = poll.find(self.assignment.attempt, None) {
                return Ok(Some(seen.job.clone()));
            }
            asked = poll.began;
        }
        // A job that has claimed the attempt has started, so `follow` finds it or its status file.
        if self.withdraw().await { Err(unstarted(outcome, cause)) } else { Ok(None) }
    }

    /// Whether the attempt can now never start. A spool that cannot be written could not be claimed in either.
    pub(super) async fn withdraw(&self) -> bool {
        match self.place.withdraw().await {
            Ok(withdrawn) => withdrawn,
            Err(error) => {
                tracing::warn!(%error, "cannot take its claim");
                self.place.traces().await.claimed_at.is_none()
            }
        }
    }
}
