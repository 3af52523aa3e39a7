//! "Should we join?", answered for one institution in words.

use gridcoop_model::{Micros, Name};

use crate::wording::{counted, dollars, headroom, percent, time};
use crate::{Model, Results};

/// A change in the mean wait of less than this many seconds is not worth a verdict.
const NOTICEABLE: f64 = 1.0;

pub(super) struct Verdict {
    pub headline: &'static str,
    pub reasons: Vec<String>,
}

/// `None` unless the baseline and a federated model were both simulated.
pub(super) fn verdict(results: &Results, name: &Name) -> Option<Verdict> {
    let models = &results.mix.models;
    let (model, joined) = models.iter().rfind(|(model, _)| model.is_federated())?;
    let (alone, joined) = (&models.get(&Model::Baseline)?.institutions[name], &joined.institutions[name]);
    let (before, after) = (&alone.figures, &joined.figures);

    let mut reasons = Vec::new();
    if before.jobs_run > 0 {
        let (before, after) = (time(before.mean_wait), time(after.mean_wait));
        reasons.push(format!("Its jobs wait {before} on average alone, and {after} in the {model} model."));
    }
    if let Some((before, after)) = before.on_time().zip(after.on_time()) {
        let (delay, before, after) = (time(results.max_delay), percent(before), percent(after));
        reasons.push(format!("Of its high jobs, {before} start within {delay} alone, and {after} as a member."));
    }
    if before.jobs_not_run > 0 {
        let jobs = counted(before.jobs_not_run, "job");
        reasons.push(format!("It can run {jobs} too large for its own BESes. They count only in a member's figures."));
    }
    let (gain, cost) = (Micros(joined.value.0 - alone.value.0), joined.outsourcing_cost);
    reasons.push(format!(
        "The value of its work changes by {}, and on balance it {} {} for jobs run across institutions: a net value of {}.",
        dollars(gain),
        if cost.0 > 0 { "pays" } else { "earns" },
        dollars(Micros(cost.0.saturating_abs())),
        dollars(joined.net_value)
    ));
    if let Some(room) = results.headroom.as_ref().and_then(|all| all.get(name)).filter(|room| **room > 0.0) {
        reasons.push(format!("It could add {} to its jobs and still wait no longer than alone.", headroom(*room)));
    }

    let saved = if before.jobs_run > 0 { before.mean_wait - after.mean_wait } else { 0.0 };
    let (sooner, later, net) = (saved >= NOTICEABLE, saved <= -NOTICEABLE, joined.net_value.0);
    let headline = match net {
        _ if results.traces.iter().any(|trace| trace.is_alone) => {
            "No verdict: the histories cover different times, so these figures overstate the gain."
        }
        // The two mean waits are then of different jobs.
        _ if before.jobs_not_run > 0 => "Joining lets it run jobs that it cannot run alone.",
        1.. if sooner => "Joining shortens its waits, and it gains value.",
        1.. if later => "Joining is a trade: it gains value, and its jobs wait longer.",
        1.. => "Joining gains it value, and its waits stay the same.",
        0 if sooner => "Joining shortens its waits at no cost.",
        0 if !later => "Joining changes little for it.",
        _ if sooner => "Joining is a trade: its waits shorten, and it pays for that.",
        _ => "Joining does not pay on this history.",
    };
    Some(Verdict { headline, reasons })
}
