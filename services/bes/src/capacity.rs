//! What the BES offers each queue, from its configuration and the batch system's survey.

use std::time::Duration;

use gridcoop_batch::Survey;
use gridcoop_model::{BesOffer, BesSnapshot, Footprint, Name};

use crate::BesConfig;

pub(crate) fn offer(config: &BesConfig, survey: &Survey, queue: &Name) -> BesOffer {
    let link = config.link(queue);
    BesOffer {
        backend: config.backend.to_string(),
        order: config.order.unwrap_or_default(),
        nodes: survey.nodes.clone(),
        features: config.features.clone(),
        max_time: survey.max_time,
        max_cores: config.max_cores,
        max_jobs: config.max_jobs,
        link_max_cores: link.max_cores,
        link_max_jobs: link.max_jobs,
        max_queued: if survey.idle.is_some() { config.max_queued() } else { 0 },
        users: config.users.clone(),
    }
}

/// `ours` is what this BES's jobs held while the survey was taken.
pub(crate) fn snapshot(survey: &Survey, ours: Footprint, expected_wait: Duration) -> BesSnapshot {
    let all = BesOffer { nodes: survey.nodes.clone(), ..BesOffer::default() }.capacity();
    let usable = survey.idle.map_or(all, |idle| idle.plus(ours).capped_by(all));
    BesSnapshot { usable, expected_wait, closed: survey.closed.clone() }
}
