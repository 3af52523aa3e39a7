//! All that differs between the placement policies: how bids rank, and when a busy BES is worth waiting for.

use std::time::Duration;

use gridcoop_model::{Factor, Policy};

use crate::Estimate;
use crate::explanation::Ground;
use crate::occupancy::Outlook;
use crate::site::Opening;

/// For `balanced`, a finish ties with the earliest if it is within both this time and a twentieth.
const TIE: Duration = Duration::from_secs(60);
const TIE_DIVISOR: u32 = 20;

/// How one BES could run one job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bid {
    /// The BES's position in the fleet, which is in the order of names.
    pub site: usize,
    pub opening: Opening,
    pub estimate: Estimate,
    pub cost: Factor,
    /// At another institution than the user's.
    pub away: bool,
    pub order: u32,
    /// It would start after its queue's deadline.
    pub late: bool,
}

impl Bid {
    /// It starts in time, and the site's own users have no say in that.
    pub(crate) fn is_assured(&self) -> bool {
        !self.late && self.opening != Opening::SiteQueue
    }
}

/// The lowest wins, field by field. A policy leaves out what it ignores.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    late: bool,
    finish: Option<Duration>,
    opening: Opening,
    cost: Option<Factor>,
    away: Option<bool>,
    listed: (u32, usize),
}

impl Rank {
    /// `earliest` is the earliest finish among the bids being compared.
    pub(crate) fn of(policy: Policy, bid: &Bid, earliest: Duration) -> Self {
        let finish = bid.estimate.finish();
        let (finish, cost, away) = match policy {
            Policy::Balanced if ties(earliest, finish) => (Some(earliest), Some(bid.cost), Some(bid.away)),
            Policy::Balanced => (Some(finish), Some(bid.cost), Some(bid.away)),
            Policy::Cheapest => (None, Some(bid.cost), Some(bid.away)),
            Policy::Setsa => (Some(finish), None, None),
        };
        let late = policy == Policy::Balanced && bid.late;
        Self { late, finish, opening: bid.opening, cost, away, listed: (bid.order, bid.site) }
    }

    pub(crate) fn ground_against(&self, loser: &Self) -> Ground {
        let differences = [
            (self.late != loser.late, Ground::Deadline),
            (self.finish != loser.finish, Ground::Finish),
            (self.opening != loser.opening, Ground::FreeNow),
            (self.cost != loser.cost, Ground::Cost),
            (self.away != loser.away, Ground::Institution),
        ];
        differences.into_iter().find_map(|(differs, ground)| differs.then_some(ground)).unwrap_or(Ground::Order)
    }
}

pub(crate) fn outlook(policy: Policy) -> Outlook {
    match policy {
        Policy::Balanced | Policy::Cheapest => Outlook::FullLimits,
        Policy::Setsa => Outlook::Expected,
    }
}

/// If a busy BES is worth waiting for, how long that is sure to stay so while nothing else changes.
///
/// `otherwise` is the earliest finish on a BES that could take the job now.
pub(crate) fn patience(policy: Policy, busy: Estimate, otherwise: Duration, waited: Duration) -> Option<Duration> {
    let saving = otherwise.saturating_sub(busy.finish());
    match policy {
        Policy::Balanced if ties(busy.finish(), otherwise) => None,
        // The whole wait, past and to come, must be shorter than the saving.
        Policy::Balanced => saving.checked_sub(waited.saturating_add(busy.wait)).filter(|left| !left.is_zero()),
        Policy::Cheapest => None,
        Policy::Setsa => (!saving.is_zero()).then_some(Duration::MAX),
    }
}

fn ties(earliest: Duration, finish: Duration) -> bool {
    finish.saturating_sub(earliest) <= TIE.min(earliest / TIE_DIVISOR)
}
