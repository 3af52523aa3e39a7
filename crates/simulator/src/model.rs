//! The four models: with and without qualities of service, with and without federation.

use std::fmt;

use gridcoop_model::{Invalid, Name};
use gridcoop_scheduler::Fleet;
use serde::{Deserialize, Serialize};

use crate::Scenario;
use crate::classes::{Class, Origin};
use crate::replay::{Entrant, Run, replay};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Model {
    Baseline,
    Qos,
    Federation,
    Coop,
}

impl Model {
    pub(crate) const ALL: [Self; 4] = [Self::Baseline, Self::Qos, Self::Federation, Self::Coop];

    pub(crate) fn is_federated(self) -> bool {
        matches!(self, Self::Federation | Self::Coop)
    }

    pub(crate) fn has_qualities(self) -> bool {
        matches!(self, Self::Qos | Self::Coop)
    }

    /// Runs the scenario's jobs at these positions, in which one may repeat. `None` is a job with no BES to run on.
    pub(crate) fn run(self, scenario: &Scenario, jobs: &[usize], classes: &[Class]) -> Vec<Option<Run>> {
        let regular = Class::Regular as usize;
        let queues = if self.has_qualities() { &scenario.queues } else { &scenario.queues[regular..=regular] };
        let queue = |job: usize| if self.has_qualities() { classes[job] as usize } else { 0 };
        let goes_first = |job: usize| {
            !self.has_qualities() && scenario.origins[job] == Origin::Urgent && classes[job] == Class::High
        };
        let mut order: Vec<_> = (0..jobs.len()).collect();
        order.sort_by_key(|at| (!goes_first(jobs[*at]), scenario.jobs[jobs[*at]].submit));

        // Institutions that do not federate each have a scheduler of their own.
        let homes: Vec<Option<&Name>> =
            if self.is_federated() { vec![None] } else { scenario.institutions.iter().map(Some).collect() };
        let mut runs = vec![None; jobs.len()];
        for home in homes {
            let mut fleet = Fleet::default();
            let beses = scenario.beses.iter().filter(|bes| home.is_none_or(|home| *home == bes.institution));
            beses.for_each(|bes| fleet.put(bes.clone()));
            let belongs = |at: &&usize| {
                let job = &scenario.jobs[jobs[**at]];
                home.is_none_or(|home| job.fits_at_home && *home == scenario.institutions[job.institution])
            };
            let entrant = |at: &usize| Entrant { job: &scenario.jobs[jobs[*at]], queue: queue(jobs[*at]) };
            let entrants = order.iter().filter(belongs).map(entrant).collect();
            for (at, run) in order.iter().filter(belongs).zip(replay(scenario, queues, &fleet, entrants)) {
                runs[*at] = Some(run);
            }
        }
        runs
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["baseline", "qos", "federation", "coop"][*self as usize])
    }
}

impl TryFrom<String> for Model {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let model = Self::ALL.into_iter().find(|model| model.to_string().eq_ignore_ascii_case(text.trim()));
        model.ok_or_else(|| Invalid(format!("{text:?} is not a model; use one of baseline, qos, federation, coop")))
    }
}
