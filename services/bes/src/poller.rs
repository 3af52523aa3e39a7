//! Asks the batch system about all jobs at once, at the site's rate, and cancels them in batches.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gridcoop_batch::{Phase, Sighting, Survey};
use gridcoop_model::{AttemptId, Footprint, Timestamp};
use gridcoop_service_kit::now;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::capacity;
use crate::site::Site;

/// The nodes are surveyed once in this many polls' time.
const POLLS_A_SURVEY: u32 = 10;
/// After failures the pause doubles this often at most.
const MAX_DOUBLINGS: u32 = 5;
const CANCELLED_AT_ONCE: usize = 500;

/// One answer of the batch system's. A failed poll gives none.
pub(crate) struct Poll {
    pub began: Instant,
    jobs: HashMap<AttemptId, Vec<Sighting>>,
}

impl Poll {
    /// Anybody can name a job after a tag, so a known number counts for more.
    pub(crate) fn find(&self, attempt: AttemptId, job: Option<&str>) -> Option<&Sighting> {
        self.jobs.get(&attempt)?.iter().find(|seen| job.is_none_or(|job| seen.job == job))
    }
}

pub(crate) struct Polls {
    latest: watch::Sender<Arc<Poll>>,
    doomed: Mutex<BTreeSet<String>>,
    more_doomed: Notify,
}

impl Default for Polls {
    fn default() -> Self {
        let none = Poll { began: Instant::now(), jobs: HashMap::new() };
        Self { latest: watch::Sender::new(none.into()), doomed: Mutex::default(), more_doomed: Notify::new() }
    }
}

impl Polls {
    /// The first answer to a question asked after `instant`.
    pub(crate) async fn after(&self, instant: Instant) -> Arc<Poll> {
        self.latest.subscribe().wait_for(|poll| poll.began > instant).await.expect("the sender is here").clone()
    }

    /// It is tried once. Whoever still sees the job alive asks again.
    pub(crate) fn cancel(&self, job: &str) {
        self.doomed.lock().expect("no holder panics").insert(job.into());
        self.more_doomed.notify_one();
    }
}

pub(crate) async fn cancel(site: &Site) -> Infallible {
    loop {
        site.polls.more_doomed.notified().await;
        let doomed = Vec::from_iter(std::mem::take(&mut *site.polls.doomed.lock().expect("no holder panics")));
        for jobs in doomed.chunks(CANCELLED_AT_ONCE) {
            if let Err(error) = site.batch.cancel(None, jobs).await {
                tracing::warn!(%error, "cannot cancel jobs");
            }
        }
    }
}

pub(crate) async fn poll(site: &Site) -> Infallible {
    let (every, mut failures) = (site.config.poll(), 0);
    let mut survey_at = Instant::now();
    loop {
        let began = Instant::now();
        let survey = if began >= survey_at { Some(survey(site).await) } else { None };
        if survey.is_some() {
            survey_at = began + every * POLLS_A_SURVEY;
        }
        if survey.is_some() || site.roster().load().jobs > 0 {
            failures = match ask(site, survey).await {
                Ok(()) => 0,
                Err(error) => {
                    tracing::warn!(%error, "a poll failed, so nothing changes");
                    MAX_DOUBLINGS.min(failures + 1)
                }
            };
        }
        // A slow controller gets as much rest as it took time.
        let rest = async { tokio::join!(sleep_until(began + every * (1 << failures)), sleep(began.elapsed())) };
        tokio::select! {
            _ = rest => {}
            () = site.batch.news() => {}
        }
    }
}

async fn survey(site: &Site) -> (Survey, Timestamp) {
    let (at, survey) = (now(), site.batch.survey(&site.config.terms()).await);
    let closed = |error| Survey {
        closed: Some(format!("the batch system does not answer: {error}")),
        ..site.roster().survey().clone()
    };
    (survey.unwrap_or_else(closed), at)
}

async fn ask(site: &Site, survey: Option<(Survey, Timestamp)>) -> Result<(), gridcoop_batch::Error> {
    let (began, known) = (Instant::now(), site.roster().batch_jobs());
    let answer = site.batch.poll(&known).await;
    let mut roster = site.roster();
    if let Some((survey, at)) = survey {
        let sightings = answer.iter().flatten();
        let holding =
            sightings.clone().filter(|seen| held_nodes_at(seen, at)).filter_map(|seen| roster.footprint(seen.attempt));
        let estimates = sightings.filter(|seen| seen.phase == Phase::Queued).filter_map(|seen| seen.started_at);
        let wait = estimates.max().map_or(Duration::ZERO, |start| start.since(at));
        let snapshot = capacity::snapshot(&survey, holding.fold(Footprint::default(), Footprint::plus), wait);
        roster.set_survey(survey, snapshot);
    }
    let is_stray = |seen: &&Sighting| !matches!(seen.phase, Phase::Ended(_)) && !roster.holds(seen.attempt);
    let strays: Vec<Sighting> = answer.iter().flatten().filter(is_stray).cloned().collect();
    drop(roster);

    let mut jobs: HashMap<_, Vec<_>> = HashMap::new();
    answer?.into_iter().for_each(|seen| jobs.entry(seen.attempt).or_default().push(seen));
    site.polls.latest.send_replace(Poll { began, jobs }.into());
    // Another BES may share this account, and its jobs have no folder here.
    for stray in strays {
        if site.spool.place(stray.attempt).exists().await {
            site.polls.cancel(&stray.job);
        }
    }
    Ok(())
}

/// For a job seen just after the survey. Batch systems keep whole seconds.
fn held_nodes_at(seen: &Sighting, survey: Timestamp) -> bool {
    seen.phase == Phase::Running || seen.ended_at.is_some_and(|end| end.seconds() >= survey.seconds())
}
