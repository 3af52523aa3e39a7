//! Where one member should go: gathers the BESes' bids, applies the policy, and keeps the reasons.

use std::sync::Arc;
use std::time::Duration;

use gridcoop_model::Queue;

use crate::backlog::Entry;
use crate::explanation::{Conclusion, Standing};
use crate::policy::{self, Bid, Rank};
use crate::site::{Opening, Site};
use crate::{Candidate, Estimate, Explanation, Round, Shape};

/// The fleet during a round, in the fleet's order: each BES's room, or why it takes nothing.
pub(crate) type Sites<'a> = [Result<Site<'a>, Standing>];

/// One member before the BESes.
pub(crate) struct Question<'a> {
    pub round: &'a Round<'a>,
    pub queue: &'a Queue,
    pub shape: &'a Shape,
    pub entry: Entry,
    pub suited: Arc<[usize]>,
}

pub(crate) struct Decision {
    pub chosen: Bid,
    /// For a reservation, how long it is sure to stay the best choice.
    pub patience: Duration,
    /// The bids that were compared, the best first.
    ranked: Vec<(Rank, Bid)>,
}

impl Question<'_> {
    /// `None` if no BES can take the member now. Such a member is blocked, and reserves nothing.
    pub(crate) fn decide(&self, sites: &Sites, may_wait: bool) -> Option<Decision> {
        let (policy, need) = (self.queue.policy, self.shape.resources.footprint());
        let (mut bids, mut busy) = (Vec::new(), Vec::new());
        for (at, site) in self.suited.iter().filter_map(|at| Some((*at, sites[*at].as_ref().ok()?))) {
            match site.opening(need, self.at_best(site).finish(), policy::outlook(policy)) {
                Ok(opening) => bids.push(self.bid(at, site, opening, Duration::ZERO)),
                Err(_) => busy.push((at, site)),
            }
        }
        let otherwise = earliest(&bids)?;
        let waited = self.round.now.since(self.entry.since);
        let patience = |estimate| policy::patience(policy, estimate, otherwise, waited);
        // A forecast is made only of a BES that would win if it were idle.
        for (at, site) in busy.into_iter().filter(|(_, site)| may_wait && patience(self.at_best(site)).is_some()) {
            let horizon = otherwise.saturating_sub(self.at_best(site).finish());
            bids.extend(self.later_bid(at, site, horizon).filter(|bid| patience(bid.estimate).is_some()));
        }

        let earliest = earliest(&bids)?;
        let mut ranked: Vec<_> = bids.into_iter().map(|bid| (Rank::of(policy, &bid, earliest), bid)).collect();
        ranked.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let chosen = ranked[0].1;
        Some(Decision { chosen, patience: patience(chosen.estimate).unwrap_or_default(), ranked })
    }

    /// Lists at most `most` BESes: those compared, then the busy, the absent and the unsuited.
    pub(crate) fn explain(
        &self,
        sites: &Sites,
        decision: Option<&Decision>,
        conclusion: Conclusion,
        most: usize,
    ) -> Explanation {
        let (fleet, ranked) = (self.round.fleet.iter().as_slice(), decision.map_or(&[][..], |made| &made.ranked));
        let candidate = |at: usize, standing, estimate| Candidate {
            bes: fleet[at].name.clone(),
            standing,
            chosen: false,
            lost_on: None,
            estimate,
        };
        let compared = ranked.iter().enumerate().map(|(place, (rank, bid))| Candidate {
            chosen: place == 0,
            lost_on: (place > 0).then(|| ranked[0].0.ground_against(rank)),
            ..candidate(bid.site, self.standing(&sites[bid.site]), Some(bid.estimate))
        });
        let others = self.suited.iter().copied().filter(|at| ranked.iter().all(|(_, bid)| bid.site != *at));
        let busy = others.clone().filter_map(|at| {
            let site = sites[at].as_ref().ok()?;
            // A forecast may walk all of a BES's attempts, which a round cannot afford for every placement.
            let later = (conclusion != Conclusion::Placed).then(|| self.later_bid(at, site, Duration::MAX)).flatten();
            Some(candidate(at, self.standing(&sites[at]), later.map(|bid| bid.estimate)))
        });
        let absent = others.filter_map(|at| Some(candidate(at, sites[at].as_ref().err()?.clone(), None)));
        // Where the job names a BES, that one is the most telling of the unsuited.
        let pinned = |at: &usize| self.shape.bes.as_ref() == Some(&fleet[*at].name);
        let unsuited = (0..fleet.len()).filter(pinned).chain((0..fleet.len()).filter(|at| !pinned(at)));
        let unsuited = unsuited.filter(|at| self.suited.binary_search(at).is_err()).filter_map(|at| {
            Some(candidate(at, Standing::Unsuited(self.shape.misfit(&self.queue.name, &fleet[at])?), None))
        });

        let candidates: Vec<_> = compared.chain(busy).chain(absent).chain(unsuited).take(most).collect();
        Explanation { policy: self.queue.policy, conclusion, omitted: fleet.len() - candidates.len(), candidates }
    }

    fn standing(&self, site: &Result<Site, Standing>) -> Standing {
        let (need, outlook) = (self.shape.resources.footprint(), policy::outlook(self.queue.policy));
        match site.as_ref().map(|site| site.opening(need, self.at_best(site).finish(), outlook)) {
            Ok(Ok(Opening::SiteQueue)) => Standing::SiteQueue,
            Ok(Ok(_)) => Standing::Free,
            Ok(Err(shortage)) => Standing::Busy(shortage),
            Err(absence) => absence.clone(),
        }
    }

    /// With the BES idle and its link unshared.
    fn at_best(&self, site: &Site) -> Estimate {
        let transfer = site.bandwidth.time_for(self.entry.input);
        Estimate { wait: Duration::ZERO, transfer, run: self.shape.resources.time_limit() }
    }

    fn later_bid(&self, at: usize, site: &Site, horizon: Duration) -> Option<Bid> {
        let (need, outlook) = (self.shape.resources.footprint(), policy::outlook(self.queue.policy));
        let start = site.earliest_start(need, self.at_best(site).finish(), outlook, horizon)?;
        Some(self.bid(at, site, Opening::Later, start))
    }

    /// The bid of a BES that is assigned the member at `start`, which is when its inputs begin to move.
    fn bid(&self, at: usize, site: &Site, opening: Opening, start: Duration) -> Bid {
        let Estimate { transfer, run, .. } = self.at_best(site);
        let wait = if opening == Opening::SiteQueue { site.snapshot.expected_wait } else { start };
        Bid {
            site: at,
            opening,
            estimate: Estimate { wait, transfer: site.forecast.transfer(start, transfer), run },
            cost: site.bes.cost,
            away: site.bes.institution != self.shape.owner.institution,
            order: site.order(),
        }
    }
}

fn earliest(bids: &[Bid]) -> Option<Duration> {
    bids.iter().map(|bid| bid.estimate.finish()).min()
}
