//! One BES's room during a round: its live attempts, and what the round has added so far.

use std::cell::OnceCell;
use std::time::Duration;

use foldhash::HashSet;
use gridcoop_model::{AttemptId, Bandwidth, BesOffer, BesSnapshot, Cores, Footprint, Name};

use crate::explanation::{Shortage, Standing};
use crate::forecast::{Change, Changes, Edge, Forecast};
use crate::occupancy::{Held, Outlook, Tally};
use crate::{Bes, Estimate, Live, Round};

/// A BES's reason for closing is copied into stored explanations, so it is cut to this many characters.
const REASON_CHARS: usize = 200;

/// How a BES can take a job, the better way first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Opening {
    Now,
    SiteQueue,
    /// As soon as the attempts that were told to stop have gone.
    Freed,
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
    /// The same once the leaving attempts have gone, and the jobs that await their room have taken it.
    held_soon: Tally,
    awaited: bool,
    /// In this round.
    evicted: HashSet<AttemptId>,
    /// For waiting jobs of higher queues.
    withheld: Tally,
    /// What is held now and as each reservation starts; in between it only falls. The first job that asks to pass
    /// a reservation works them out for the others.
    peaks: OnceCell<Vec<Level>>,
    queued_before: OnceCell<u32>,
    queued_now: u32,
}

struct Link<'a> {
    queue: &'a Name,
    offer: &'a BesOffer,
    capacity: Footprint,
    held: Tally,
    held_soon: Tally,
}

/// What is held at an instant.
#[derive(Clone, Copy)]
struct Level {
    at: Duration,
    held: Tally,
    on_link: Tally,
}

impl Level {
    #[inline]
    fn pass(&mut self, change: Change, link: &Link) {
        self.at = change.at;
        let apply = |tally: Tally| match change.edge {
            Edge::Start => tally.plus(change.tally),
            Edge::End => tally.minus(change.tally),
        };
        self.held = apply(self.held);
        if link.is_capped() && change.queue == Some(link.queue) {
            self.on_link = apply(self.on_link);
        }
    }
}

/// A look ahead for room.
struct Search<'a> {
    need: Footprint,
    length: Duration,
    outlook: Outlook,
    horizon: Duration,
    /// All that the co-operative's jobs may hold.
    within: Footprint,
    /// Attempts taken to have been evicted.
    without: &'a [&'a Live],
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
        let held = round.occupancy.on_bes(&bes.name);
        Ok(Self {
            round,
            bes,
            snapshot,
            bandwidth: round.bandwidths.get(&bes.name).copied().unwrap_or(Bandwidth::ASSUMED),
            forecast: Forecast::default(),
            link: None,
            held: held.all,
            held_soon: held.all.minus(held.leaving),
            awaited: false,
            evicted: HashSet::default(),
            withheld: Tally::default(),
            peaks: OnceCell::new(),
            queued_before: OnceCell::new(),
            queued_now: 0,
        })
    }

    pub(crate) fn turn_to(&mut self, queue: &'a Name) {
        let Held { all: held, leaving } = self.round.occupancy.on_link(&self.bes.name, queue);
        let held_soon = held.minus(leaving);
        self.peaks.take();
        self.link =
            self.bes.offers.get(queue).map(|offer| Link { queue, offer, capacity: offer.capacity(), held, held_soon });
    }

    pub(crate) fn order(&self) -> u32 {
        self.link().offer.order
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.link.is_some()
    }

    /// Whether a job of this queue that needs only cores could be placed.
    pub(crate) fn has_room(&self, cores: Cores) -> bool {
        self.is_linked() && self.room(Footprint { cores, ..Footprint::default() }).is_ok()
    }

    /// No wider job can be placed now.
    pub(crate) fn free_cores(&self) -> Cores {
        self.link().capacity.minus(self.held.footprint).cores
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
            opening if self.forecast.last_start.is_none() && !self.awaited => Ok(opening),
            Opening::Now if self.delays_nothing(need, length, outlook) => Ok(Opening::Now),
            _ => Err(Shortage::Reserved),
        }
    }

    fn delays_nothing(&self, need: Footprint, length: Duration, outlook: Outlook) -> bool {
        let peaks = self.peaks.get_or_init(|| {
            let (mut level, last_start) = (self.level(), self.forecast.last_start.unwrap_or_default());
            let (mut peaks, mut changes) = (vec![level], self.changes(outlook, &[]));
            while let Some(change) = changes.next(|_| !self.link().is_capped()).filter(|it| it.at <= last_start) {
                level.pass(change, self.link());
                if change.at.is_zero() {
                    peaks[0] = level;
                } else if change.edge == Edge::Start {
                    peaks.push(level);
                }
            }
            peaks
        });
        peaks.iter().take_while(|peak| peak.at < length).all(|peak| self.fits(need, peak.held, peak.on_link))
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
        self.earliest(Search { need, length, outlook, horizon, within: self.snapshot.usable, without: &[] })
    }

    /// When a job that the site's own users leave too little for could enter their queue, if it cannot yet.
    pub(crate) fn earliest_entry(&self, need: Footprint, length: Duration) -> Option<Duration> {
        let (Link { offer, capacity, .. }, outlook) = (self.link(), Outlook::FullLimits);
        let search = Search { need, length, outlook, horizon: Duration::MAX, within: *capacity, without: &[] };
        self.earliest(search).filter(|start| offer.max_queued > 0 && !start.is_zero())
    }

    /// Whether some attempt is leaving, or could be made to.
    pub(crate) fn may_free(&self) -> bool {
        self.link.is_some() && (self.held_soon != self.held || self.evictable().next().is_some())
    }

    /// The newest attempts whose eviction lets a job start, with none to spare. It is empty if enough are leaving.
    pub(crate) fn victims(&self, need: Footprint, length: Duration) -> Option<Vec<&'a Live>> {
        let fits = |held| self.fits(need, held, self.link().held_soon);
        if !fits(self.held_soon.minus(self.round.occupancy.evictable_total(&self.bes.name))) {
            return None;
        }
        let (mut held, mut victims, mut newest) = (self.held_soon, Vec::new(), self.evictable());
        while !fits(held) {
            let victim = newest.next()?;
            held.release(victim.footprint);
            victims.push(victim);
        }
        // A large victim may have made some that are newer needless. The older of those are spared first.
        victims.reverse();
        victims.retain(|victim| {
            let mut spared = held;
            spared.add(1, victim.footprint);
            let is_needed = !fits(spared);
            held = if is_needed { held } else { spared };
            is_needed
        });
        let (outlook, within) = (Outlook::FullLimits, self.snapshot.usable);
        self.earliest(Search { need, length, outlook, horizon: Duration::ZERO, within, without: &victims })?;
        victims.reverse();
        Some(victims)
    }

    /// The cores that are free once the leaving attempts have gone.
    pub(crate) fn free_soon(&self) -> Cores {
        self.snapshot.usable.capped_by(self.link().capacity).minus(self.held_soon.footprint).cores
    }

    pub(crate) fn evict(&mut self, attempt: AttemptId) {
        self.held_soon.release(self.round.occupancy.get(attempt).footprint);
        self.evicted.insert(attempt);
        self.peaks.take();
    }

    /// Whether it has attempts that only the site's waiting jobs keep from eviction.
    pub(crate) fn spares_evictable(&self) -> bool {
        self.snapshot.contested && self.round.occupancy.evictable(&self.bes.name).next().is_some()
    }

    fn evictable(&self) -> impl Iterator<Item = &'a Live> {
        let all = self.round.occupancy.evictable(&self.bes.name);
        all.take_while(|_| !self.snapshot.contested).filter(|live| !self.evicted.contains(&live.attempt))
    }

    fn level(&self) -> Level {
        Level { at: Duration::ZERO, held: self.held_soon, on_link: self.link().held_soon }
    }

    /// In order of time, leaving out the attempts that are evicted or taken to be.
    fn changes(&self, outlook: Outlook, without: &[&Live]) -> Changes<'_, 'a> {
        let gone = without.iter().map(|live| live.attempt).chain(self.evicted.iter().copied()).collect();
        self.forecast.with(self.round.occupancy.ends(&self.bes.name, outlook), gone, self.round.now)
    }

    fn earliest(&self, Search { need, length, outlook, horizon, within, without }: Search) -> Option<Duration> {
        let mut level = self.level();
        without.iter().for_each(|live| level.held.release(live.footprint));
        let fits = |level: &Level| self.fits_within(within, need, level.held, level.on_link);
        let mut start = fits(&level).then_some(Duration::ZERO);
        let (mut changes, is_capped) = (self.changes(outlook, without), self.link().is_capped());
        // Only the block in which room opens has to be walked.
        while let Some(change) = changes
            .next(|ended| !is_capped && (start.is_some() || !fits(&Level { held: level.held.minus(ended), ..level })))
        {
            let settled = match start {
                Some(start) => change.at >= start.saturating_add(length) || Some(change.at) > self.forecast.last_start,
                None => change.at > horizon,
            };
            if settled {
                break;
            }
            level.pass(change, self.link());
            start = fits(&level).then(|| start.unwrap_or(change.at));
        }
        start.filter(|start| self.stays_open_for(start.saturating_add(length)))
    }

    fn stays_open_for(&self, length: Duration) -> bool {
        self.snapshot.closes_at.is_none_or(|end| self.round.now + length <= end)
    }

    /// Records a placement, or a claim on room that is not yet free.
    pub(crate) fn take(&mut self, need: Footprint, opening: Opening, estimate: Estimate) {
        let link = self.link.as_mut().expect("a suited BES is linked");
        if opening == Opening::Later {
            self.peaks.take();
            return self.forecast.reserve(link.queue, need, estimate);
        }
        for peak in self.peaks.get_mut().into_iter().flatten().take_while(|peak| peak.at < estimate.finish()) {
            peak.held.add(1, need);
            peak.on_link.add(1, need);
        }
        self.forecast.place(link.queue, need, estimate);
        link.held_soon.add(1, need);
        self.held_soon.add(1, need);
        if opening == Opening::Freed {
            self.awaited = true;
            return;
        }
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
        self.fits_within(self.snapshot.usable, need, held, on_link)
    }

    #[inline]
    fn fits_within(&self, total: Footprint, need: Footprint, held: Tally, on_link: Tally) -> bool {
        let link = self.link();
        link.admits(need, total.capped_by(link.capacity), held.plus(self.withheld), on_link).is_ok()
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
    /// Only then does it matter which queue an attempt is of.
    fn is_capped(&self) -> bool {
        self.offer.link_max_jobs.is_some() || self.offer.link_max_cores.is_some()
    }

    /// Whether one more job fits in `total` and under the caps.
    #[inline]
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
