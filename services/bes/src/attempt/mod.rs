//! One attempt, from its assignment to its acknowledgement. After a restart it carries on from its journal record.

mod ending;
mod following;
mod reporting;
mod submitting;

use std::sync::Arc;

use anyhow::{Context, Result};
use gridcoop_model::{Assignment, AttemptState, JobSpec, Name, Outcome};
use gridcoop_proto::{decode_spec, v1};
use gridcoop_service_kit::hashing::hash;
use gridcoop_service_kit::now;
use gridcoop_service_kit::retry::is_transient;
use gridcoop_service_kit::tokens::Statement;
use prost::Message;
use tonic::Status;
use tracing::Instrument;

pub(crate) use self::ending::Ending;
use crate::admission;
use crate::journal::{Change, Record};
use crate::roster::Signals;
use crate::site::Site;
use crate::spool::Place;

struct Attempt {
    site: Arc<Site>,
    assign: v1::Assign,
    assignment: Assignment,
    spec: JobSpec,
    place: Place,
    signals: Signals,
}

/// Takes an assignment or hands it back. It fails only if the link should be opened again, which repeats the message.
pub(crate) async fn accept(site: &Arc<Site>, queue: &Name, assign: v1::Assign) -> Result<(), Status> {
    let assignment: Assignment = site.verifier.statement(&assign.assignment).await.map_err(|status| {
        if is_transient(&status) {
            status
        } else {
            Status::permission_denied(format!("a job was sent, but {}", status.message()))
        }
    })?;
    if assignment.queue != *queue || assignment.spec != hash(&assign.spec) {
        return Err(Status::permission_denied("a job was sent that is not the one that its assignment names"));
    }
    let mut roster = site.roster();
    if roster.holds(assignment.attempt) {
        return Ok(());
    }
    let spec =
        decode_spec(&assign.spec).map_err(|error| (Outcome::Refused, format!("this BES cannot read it: {error}")));
    let admitted = spec
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|spec| admission::check(&site.config, &roster.offer(queue), &assignment, spec, roster.loads(queue)));
    let spec = spec.unwrap_or_default();
    let signals = roster.add(assignment.attempt, queue, admitted.is_ok().then(|| spec.resources.footprint()));
    drop(roster);

    let record = Record {
        assignment: assign.assignment.clone(),
        spec: hex::encode(&assign.spec),
        submitted: None,
        started_at: None,
        ending: admitted.err().map(|(outcome, message)| Ending::unstarted(outcome, message, now())),
        report: None,
    };
    let journalled = site.journal.commit(assignment.attempt, Change::Whole(record.clone().into()));
    let place = site.spool.place(assignment.attempt);
    Attempt { site: site.clone(), assign, assignment, spec, place, signals }.spawn(record, journalled);
    Ok(())
}

/// Takes up an attempt that an earlier process accepted. It is in the roster before any link says hello.
pub(crate) fn resume(site: &Arc<Site>, record: Record) -> Result<()> {
    let assignment = Assignment::reread(&record.assignment).context("the journal holds a damaged assignment")?;
    let assign = v1::Assign { assignment: record.assignment.clone(), spec: hex::decode(&record.spec)?.into() };
    let (id, spec) = (assignment.attempt, decode_spec(&assign.spec).unwrap_or_default());
    let mut roster = site.roster();
    let signals = roster.add(id, &assignment.queue, Some(spec.resources.footprint()));
    if let Some(submitted) = &record.submitted {
        let state = if record.started_at.is_some() { AttemptState::Running } else { AttemptState::Queued };
        roster.advance(id, state, submitted.job.as_deref(), record.started_at);
    }
    if let Some(report) = &record.report {
        roster.report(id, v1::Report::decode(&*hex::decode(report)?)?);
    }
    let place = site.spool.place(id);
    Attempt { site: site.clone(), assign, assignment, spec, place, signals }.spawn(record, async {});
    Ok(())
}

impl Attempt {
    fn spawn(self, record: Record, journalled: impl Future<Output = ()> + Send + 'static) {
        let span = tracing::info_span!("attempt", id = %self.assignment.attempt, job = %self.assignment.job);
        let life = async move {
            journalled.await;
            self.live(record).await;
        };
        tokio::spawn(life.instrument(span));
    }

    async fn live(self, record: Record) {
        let (site, id) = (&self.site, self.assignment.attempt);
        if record.report.is_none() {
            let ending = match record.ending.clone() {
                Some(ending) => ending,
                None => {
                    let ending = self.run(record).await;
                    // The batch system may have forgotten the job by the time that its outputs are stored.
                    site.journal.note(id, Change::Ended(ending.clone()));
                    ending
                }
            };
            let report = self.report(ending).await;
            site.journal.commit(id, Change::Reported(hex::encode(report.encode_to_vec()))).await;
            site.roster().report(id, report);
        }
        self.signals.acknowledged.cancelled().await;
        match self.place.clean().await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!(%error, "cannot clean its folder")
            }
            _ => {}
        }
        site.journal.note(id, Change::Forgotten);
        site.roster().forget(id);
    }

    async fn run(&self, record: Record) -> Ending {
        let submitted = match record.submitted {
            Some(submitted) => Ok(submitted),
            None => self.submit().await,
        };
        match submitted {
            Ok(submitted) => self.follow(submitted, record.started_at).await,
            Err(ending) => ending,
        }
    }
}
