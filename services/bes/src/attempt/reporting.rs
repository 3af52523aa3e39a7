//! Stores what an attempt has left, and signs its one usage record.

use gridcoop_model::{JobPath, Outcome, UsageRecord};
use gridcoop_proto::v1;
use gridcoop_runner::spool::streams;
use gridcoop_service_kit::tokens::Statement;
use gridcoop_staging::{Outputs, blocking};

use super::{Attempt, Ending};
use crate::spool::Place;

impl Attempt {
    pub(super) async fn report(&self, ending: Ending, place: Option<&Place>) -> v1::Report {
        let Ending { mut outcome, exit_code, mut message, started_at, ended_at, batch_job, .. } = ending;
        let mut results = None;
        if let Some(place) = place.filter(|_| started_at.is_some() && outcome.result().is_some()) {
            match self.store_outputs(place).await {
                Ok(outputs) => {
                    results = Some(outputs.results());
                    if outcome == Outcome::Succeeded {
                        outcome = if outputs.lacking.is_some() { Outcome::Failed } else { outcome };
                        message = outputs.lacking.or(outputs.left_out).unwrap_or_default();
                    }
                }
                Err(error) => (outcome, message) = (Outcome::SiteFault, format!("cannot store its outputs: {error}")),
            }
        }
        tracing::info!(%outcome, cause = message, batch_job, "ended");
        let (attempt, bes) = (self.assignment.attempt, self.site.settings.config.name.clone());
        let usage = UsageRecord { attempt, bes, outcome, started_at, ended_at, batch_job };
        v1::Report { usage_record: usage.sign(&self.site.key), exit_code, message, results }
    }

    async fn store_outputs(&self, place: &Place) -> Result<Outputs, gridcoop_staging::Error> {
        let (spec, folder, job) = (&self.spec, place.folder.clone(), place.job());
        let logs = streams(spec.stdout.as_ref(), spec.stderr.as_ref());
        let named = spec.outputs.iter().map(|output| &output.path).chain(&spec.stdout).chain(&spec.stderr);
        let declared: Vec<JobPath> = named.cloned().collect();
        let _turn = self.site.transfers.acquire().await;
        let outputs = blocking(move || Outputs::gather(&folder, logs, &job, &declared)).await?;
        self.site.stager.stage_out(&self.assign.assignment, &outputs).await?;
        Ok(outputs)
    }
}
