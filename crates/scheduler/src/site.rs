//! One BES's room during a round: its live attempts, and what the round has added so far.

use std::cell::OnceCell;
use std::time::Duration;

use gridcoop_model::{Bandwidth, BesOffer, BesSnapshot, Cores, Footprint, Name};

use crate::explanation::{Shortage, Standing};
use crate::forecast::{Change, Edge, Forecast};
use crate::occupancy::{Outlook, Tally};
use crate::{Bes, Estimate, Round};

/// A BES's reason for closing is copied into stored explanations, so it is cut to this many characters.
const REASON_CHARS: usize = 200;

/// How a BES can take a job, the better way first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Opening {
    Now,
    SiteQueue,
    /// Once some of the co-operative's own jobs have ended.
    Later,
}

/// A BES that is online, open and not resting.
pub(crate) struct Site<'a> {
    round: &'a Round<'a>,
    pub bes: &'a Bes,
    pub snapshot: &'a BesSnapshot,
    pub bandwidth: Bandwidth,
    pub forecast: Forecast<'a>,
    /// To the queue being planned.
    link: Option<Link<'a>>,
    /// By live attempts and this round's placements.
    held: Tally,
    /// For waiting jobs of higher queues.
    withheld: Tally,
    queued_before: OnceCell<u32>,
    queued_now: u32,
}

struct Link<'a> {
    queue: &'a Name,
    offer: &'a BesOffer,
    capacity: Footprint,
    held: Tally,
}

impl<'a> Site<'a> {
    /// Fails with the reason why the BES takes nothing at all.
    pub(crate) fn new(round: &'a Round<'a>, bes: &'a Bes) -> Result<Self, Standing> {
        let snapshot = bes.snapshot.as_ref().ok_or(Standing::Offline)?;
        if let Some(why) = &snapshot.closed {
            return Err(Standing::Closed(why.chars().take(REASON_CHARS).collect()));
        }
        if bes.resting_until.is_some_and(|until| round.now < until) {
            return Err(Standing::Resting);
        }
        let (jobs, footprint) = round.occupancy.held(&bes.name);
        Ok(Self {
            round,
            bes,
            snapshot,
            bandwidth: round.bandwidths.get(&bes.name).copied().unwrap_or(Bandwidth::ASSUMED),
            forecast: Forecast::default(),
            link: None,
            held: Tally { jobs, footprint },
            withheld: Tally::default(),
            queued_before: OnceCell::new(),
            queued_now: 0,
        })
    }

    pub(crate) fn turn_to(&mut self, queue: &'a Name) {
        let held = self.round.occupancy.on_link(&self.bes.name, queue);
        self.link = self.bes.offers.get(queue).map(|offer| Link { queue, offer, capacity: offer.capacity(), held });
    }

    pub(crate) fn order(&self) -> u32 {
        self.link().offer.order
    }

    /// Whether even the smallest job of this queue could be placed.
    pub(crate) fn has_room(&self) -> bool {
        self.link.is_some() && self.room(Footprint { cores: Cores(1), ..Footprint::default() }).is_ok()
    }

    /// How the BES could take a job now, leaving reservations aside.
    pub(crate) fn room(&self, need: Footprint) -> Result<Opening, Shortage> {
        let link = self.link();
        link.admits(need, link.capacity, self.held, link.held)?;
        if self.fits(need, self.held, link.held) {
            Ok(Opening::Now)
        } else if self.withheld.jobs > 0 {
            Err(Shortage::Reserved)
        } else if self.queued() < link.offer.max_queued {
            Ok(Opening::SiteQueue)
        } else {
            Err(Shortage::SiteUsers)
        }
    }

    /// How the BES could take a job now without delaying a reservation.
    pub(crate) fn opening(&self, need: Footprint, length: Duration, outlook: Outlook) -> Result<Opening, Shortage> {
        match self.room(need)? {
            Opening::Now if !self.stays_open_for(length) => Err(Shortage::Closing),
            Opening::SiteQueue if !self.stays_open_for(self.snapshot.expected_wait.saturating_add(length)) => {
                Err(Shortage::Closing)
            }
            opening if self.forecast.last_start.is_none() => Ok(opening),
            Opening::Now if self.earliest_start(need, length, outlook, Duration::ZERO).is_some() => Ok(Opening::Now),
            _ => Err(Shortage::Reserved),
        }
    }

    /// When room for a job opens and stays open for its `length`, if that is within the `horizon`.
    ///
    /// The site's own users are taken to keep what they have, and an overdue attempt to end at once.
    pub(crate) fn earliest_start(
        &self,
        need: Footprint,
        length: Duration,
        outlook: Outlook,
        horizon: Duration,
    ) -> Option<Duration> {
        let link = self.link();
        let ends = self.round.occupancy.ends(&self.bes.name, outlook).map(|(end, live)| Change {
            at: end.since(self.round.now),
            edge: Edge::End,
            queue: &live.queue,
            footprint: live.footprint,
        });
        let (mut held, mut on_link) = (self.held, link.held);
        let mut start = self.fits(need, held, on_link).then_some(Duration::ZERO);
        for change in self.forecast.with(ends) {
            let settled = match start {
                Some(start) => change.at >= start.saturating_add(length) || Some(change.at) > self.forecast.last_start,
                None => change.at > horizon,
            };
            if settled {
                break;
            }
            for tally in [Some(&mut held), (change.queue == link.queue).then_some(&mut on_link)].into_iter().flatten() {
                match change.edge {
                    Edge::Start => tally.add(1, change.footprint),
                    Edge::End => tally.release(change.footprint),
                }
            }
            start = self.fits(need, held, on_link).then(|| start.unwrap_or(change.at));
        }
        start.filter(|start| self.stays_open_for(start.saturating_add(length)))
    }

    fn stays_open_for(&self, length: Duration) -> bool {
        self.snapshot.closes_at.is_none_or(|end| self.round.now + length <= end)
    }

    /// Records a placement, or with `Opening::Later` a reservation.
    pub(crate) fn take(&mut self, need: Footprint, opening: Opening, estimate: Estimate) {
        let link = self.link.as_mut().expect("a suited BES is linked");
        if opening == Opening::Later {
            return self.forecast.reserve(link.queue, need, estimate);
        }
        self.forecast.place(link.queue, need, estimate);
        link.held.add(1, need);
        self.held.add(1, need);
        self.queued_now += u32::from(opening == Opening::SiteQueue);
    }

    /// How many jobs of one size, out of `waiting`, could be placed now. The site's queue counts as one place.
    pub(crate) fn places(&self, need: Footprint, waiting: u32) -> u32 {
        if waiting == 0 || self.room(need).is_err() {
            return 0;
        }
        let fits_after = |others: u32| {
            let (mut held, mut on_link) = (self.held, self.link().held);
            held.add(others, need);
            on_link.add(others, need);
            self.fits(need, held, on_link)
        };
        // Bisects for the first number of others that leaves no room.
        let (mut low, mut high) = (1, waiting);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if fits_after(middle) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// Keeps room, and the site's queue, from the queues still to be planned.
    pub(crate) fn withhold(&mut self, count: u32, each: Footprint) {
        self.withheld.add(count, each);
    }

    fn fits(&self, need: Footprint, held: Tally, on_link: Tally) -> bool {
        let link = self.link();
        let taken = Tally {
            jobs: held.jobs.saturating_add(self.withheld.jobs),
            footprint: held.footprint.plus(self.withheld.footprint),
        };
        link.admits(need, self.snapshot.usable.capped_by(link.capacity), taken, on_link).is_ok()
    }

    fn queued(&self) -> u32 {
        let before = || self.round.occupancy.beyond(&self.bes.name, self.snapshot.usable);
        self.queued_before.get_or_init(before) + self.queued_now
    }

    fn link(&self) -> &Link<'a> {
        self.link.as_ref().expect("a suited BES is linked")
    }
}

impl Link<'_> {
    /// Whether one more job fits in `total` and under the caps.
    fn admits(&self, need: Footprint, total: Footprint, held: Tally, on_link: Tally) -> Result<(), Shortage> {
        let (offer, free) = (self.offer, total.minus(held.footprint));
        if free.cores < need.cores {
            Err(Shortage::FreeCores(free.cores))
        } else if free.memory < need.memory {
            Err(Shortage::FreeMemory(free.memory))
        } else if free.gpus < need.gpus {
            Err(Shortage::FreeGpus(free.gpus))
        } else if let Some(max) = offer.max_jobs.filter(|max| held.jobs >= *max) {
            Err(Shortage::MaxJobs(max))
        } else if let Some(max) = offer.link_max_jobs.filter(|max| on_link.jobs >= *max) {
            Err(Shortage::LinkMaxJobs(max))
        } else if let Some(max) = offer.link_max_cores.filter(|max| on_link.footprint.plus(need).cores > *max) {
            Err(Shortage::LinkMaxCores(max))
        } else {
            Ok(())
        }
    }
}
