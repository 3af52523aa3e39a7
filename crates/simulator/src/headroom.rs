//! How much more an institution could submit to the co-operative before it waits as long as it did alone.

use std::collections::BTreeMap;

use gridcoop_model::Name;
use rayon::prelude::*;

use crate::{Model, Outcome, Scenario};

/// The search goes in steps of 5 %, up to every job twice.
const STEPS: usize = 20;

impl Scenario {
    pub(crate) fn headroom(&self, baseline: &Outcome, replayed: &(dyn Fn() + Sync)) -> BTreeMap<Name, f64> {
        let search = |(name, alone): (&Name, f64)| {
            let is_no_worse = |step| {
                let wait = |seed| {
                    let wait = self.wait_with_more(self.institution(name), step, seed);
                    replayed();
                    wait
                };
                let waits: Vec<_> = (0..self.seeds).into_par_iter().map(wait).collect();
                // The same waits, summed in another order, must not count as longer.
                waits.iter().sum::<f64>() / f64::from(self.seeds) <= alone * (1.0 + 1e-9)
            };
            (name.clone(), last_step(is_no_worse) as f64 / STEPS as f64)
        };
        let members = baseline.institutions.iter().filter(|(_, it)| it.figures.jobs_run > 0);
        members.map(|(name, it)| (name, it.figures.mean_wait)).collect::<Vec<_>>().into_par_iter().map(search).collect()
    }

    /// An institution's mean wait in `coop`, with a random part of its jobs submitted twice.
    fn wait_with_more(&self, institution: usize, step: usize, seed: u32) -> f64 {
        // The baseline's wait is of the jobs that fit at home.
        let is_own = |job: &usize| self.jobs[*job].institution == institution && self.jobs[*job].fits_at_home;
        let mut jobs: Vec<_> = (0..self.jobs.len()).collect();
        let mut own: Vec<_> = jobs.iter().copied().filter(is_own).collect();
        // Another stream than the classes', or the copies would be the high jobs.
        fastrand::Rng::with_seed(!u64::from(seed)).shuffle(&mut own);
        jobs.extend(&own[..(own.len() * step).div_ceil(STEPS)]);
        jobs.sort_unstable();
        let runs = Model::Coop.run(self, &jobs, &self.classes(self.high_share, seed));
        let own = jobs.iter().zip(runs).filter(|(job, _)| is_own(job));
        let waits: Vec<_> = own.filter_map(|(job, run)| Some(run?.start.since(self.jobs[*job].submit))).collect();
        waits.iter().map(|wait| wait.as_secs_f64()).sum::<f64>() / waits.len() as f64
    }
}

/// The last step that holds, or 0. It climbs before it bisects, since an overloaded replay is the slowest.
fn last_step(holds: impl Fn(usize) -> bool) -> usize {
    let (mut good, mut bad) = (0, STEPS + 1);
    while bad - good > 1 {
        let step = if bad > STEPS { (2 * good + 1).min(STEPS) } else { good.midpoint(bad) };
        (good, bad) = if holds(step) { (step, bad) } else { (good, step) };
    }
    good
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_every_threshold() {
        for threshold in 0..=STEPS {
            assert_eq!(last_step(|step| step <= threshold), threshold);
        }
    }
}
