//! What a simulation found. This is the JSON of `coop simulate`, so fields may only be added. Times are seconds.

use std::collections::BTreeMap;

use gridcoop_model::{Backfill, Micros, Name, Order, Policy};
use serde::Serialize;

use crate::classes::Class;
use crate::{Model, TraceSummary};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Results {
    pub policy: Policy,
    pub backfill: Backfill,
    pub order: Order,
    pub max_delay: f64,
    pub seeds: u32,
    #[serde(flatten)]
    pub mix: Mix,
    pub traces: Vec<TraceSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sweep: Vec<Mix>,
    /// Of each institution that has jobs in the baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<BTreeMap<Name, f64>>,
}

/// The models at one share of high jobs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Mix {
    pub high_share: f64,
    pub models: BTreeMap<Model, Outcome>,
}

/// One model's means over the seeds.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    /// From the first submission to the last finish.
    pub makespan: f64,
    #[serde(flatten)]
    pub figures: Figures,
    pub institutions: BTreeMap<Name, Institution>,
    /// With the first seed, in the order of the input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<Placed>>,
}

/// Of the whole co-operative, or of one institution's jobs and BESes.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figures {
    pub mean_wait: f64,
    /// 1 if there are no high jobs.
    pub high_on_time: f64,
    pub utilisation: f64,
    pub jobs_run: u64,
    /// Too large for every BES that the model lets them use.
    pub jobs_not_run: u64,
    /// The share of the jobs that ran at another institution.
    pub run_elsewhere: f64,
    pub evictions: f64,
    pub classes: BTreeMap<Class, ClassFigures>,
}

impl Figures {
    /// `None` if there are no high jobs.
    pub fn on_time(&self) -> Option<f64> {
        (self.classes[&Class::High].count > 0).then_some(self.high_on_time)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ClassFigures {
    pub count: u64,
    pub mean_wait: f64,
    pub longest_wait: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Institution {
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(rename = "value_micros")]
    pub value: Micros,
    #[serde(rename = "outsourcing_cost_micros")]
    pub outsourcing_cost: Micros,
    #[serde(rename = "net_value_micros")]
    pub net_value: Micros,
}

/// All `None` for a job that the model could not run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Placed {
    pub bes: Option<Name>,
    pub start: Option<f64>,
    pub finish: Option<f64>,
}
