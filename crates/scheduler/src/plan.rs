//! A round: the queues in rank order, each first come, first served, with blocked jobs skipped.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use gridcoop_model::{AttemptId, Bandwidth, Name, Queue, Timestamp};

use crate::backlog::{Entry, Line};
use crate::decision::Question;
use crate::explanation::{Conclusion, Standing};
use crate::site::{Opening, Site};
use crate::{Backlog, Explanation, Fleet, Occupancy, Shape, WaitingId};

/// Past this many reservations in a round, jobs take the best BES that has room.
const RESERVATIONS: usize = 256;
/// How many BESes a placement's explanation keeps.
const KEPT_CANDIDATES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Round<'a> {
    /// Those to plan, in rank order.
    pub queues: &'a [Queue],
    pub backlog: &'a Backlog,
    pub occupancy: &'a Occupancy,
    pub fleet: &'a Fleet,
    /// By BES. One that is absent has `Bandwidth::ASSUMED`.
    pub bandwidths: &'a BTreeMap<Name, Bandwidth>,
    pub now: Timestamp,
    /// The most placements for each queue.
    pub limit: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// In order, one for each member.
    pub placements: Vec<Placement>,
    /// Attempts to stop. The caller marks them as leaving, and a later round places the job once they have gone.
    pub evictions: Vec<Eviction>,
    /// Entries past their queue's deadline, each with that queue. The caller moves their jobs to its fallback.
    pub late: Vec<(Name, WaitingId)>,
    /// When time alone could change the answer. It is `now` if the limit kept a member back.
    pub wake_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Eviction {
    pub attempt: AttemptId,
    /// The entry that needs the room, and its queue.
    pub id: WaitingId,
    pub queue: Name,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placement {
    pub id: WaitingId,
    pub queue: Name,
    pub bes: Name,
    /// In the site's own queue.
    pub wait: Duration,
    pub transfer: Duration,
    pub run: Duration,
    pub explanation: Explanation,
}

/// Decides what starts now. A queue's placements do not depend on the queues after it.
pub fn plan(round: &Round) -> Plan {
    let mut planner = Planner::new(round);
    for (position, queue) in round.queues.iter().enumerate() {
        let placed = planner.serve(queue, None);
        if round.queues[position + 1..].iter().any(|lower| round.backlog.has_waiting(&lower.name)) {
            planner.withhold(queue, &placed);
        }
    }
    planner.plan
}

/// Why an entry's next member waits, once all ahead of it have been planned.
///
/// `None` if the entry is not in the backlog, or its queue is not in the round.
pub fn explain(round: &Round, id: WaitingId) -> Option<Explanation> {
    let (queue, shape, entry) = round.backlog.find(id)?;
    let position = round.queues.iter().position(|known| known.name == *queue)?;
    // The limit only spreads placements over rounds, so it is no reason to wait.
    let round = &Round { limit: usize::MAX, ..*round };
    let mut planner = Planner::new(round);
    for higher in &round.queues[..position] {
        let placed = planner.serve(higher, None);
        planner.withhold(higher, &placed);
    }
    let queue = &round.queues[position];
    planner.serve(queue, Some(id));

    let question = planner.question(queue, shape, entry);
    let decision = question.decide(&planner.sites, planner.reservations < RESERVATIONS);
    let conclusion = match decision.as_ref().map(|decision| decision.chosen.opening) {
        Some(Opening::Now | Opening::SiteQueue) => Conclusion::Ready,
        Some(Opening::Later) => Conclusion::Awaits,
        None => Conclusion::Blocked,
    };
    Some(question.explain(&planner.sites, decision.as_ref(), conclusion, usize::MAX))
}

struct Planner<'a> {
    round: &'a Round<'a>,
    sites: Vec<Result<Site<'a>, Standing>>,
    reservations: usize,
    plan: Plan,
}

/// How many members of each shape one queue has placed.
type Placed<'a> = HashMap<&'a Shape, u64>;

impl<'a> Planner<'a> {
    fn new(round: &'a Round<'a>) -> Self {
        let sites = round.fleet.iter().map(|bes| Site::new(round, bes)).collect();
        Self { round, sites, reservations: 0, plan: Plan::default() }
    }

    /// Plans a queue's entries, or only those `before` one.
    fn serve(&mut self, queue: &'a Queue, before: Option<WaitingId>) -> Placed<'a> {
        let Some(line) = self.round.backlog.line(&queue.name) else { return Placed::new() };
        self.sites.iter_mut().flatten().for_each(|site| site.turn_to(&queue.name));
        let placed = self.walk(queue, line, before);
        if placed.values().sum::<u64>() < line.members {
            let linked = self.round.fleet.iter().filter(|bes| bes.offers.contains_key(&queue.name));
            if let Some(rested) = linked.filter_map(|bes| bes.resting_until).filter(|at| *at > self.round.now).min() {
                self.wake_by(rested);
            }
        }
        placed
    }

    /// Every step places a member, reserves for one, or drops a shape, and that bounds the work.
    fn walk(&mut self, queue: &'a Queue, line: &'a Line, before: Option<WaitingId>) -> Placed<'a> {
        let (mut placed, mut allowed, now) = (Placed::new(), self.round.limit, self.round.now);
        let mut entries = line.first_come();
        'entries: while self.has_room()
            && let Some((id, lane, entry)) = entries.next()
            && before.is_none_or(|before| id < before)
        {
            let question = self.question(queue, lane.shape(), entry);
            for _ in 0..entry.count {
                let Some(decision) = question.decide(&self.sites, self.reservations < RESERVATIONS) else {
                    continue 'entries;
                };
                let (chosen, estimate) = (decision.chosen, decision.chosen.estimate);
                if chosen.opening == Opening::Later {
                    self.reservations += 1;
                    if decision.patience < Duration::MAX {
                        self.wake_by(now + decision.patience);
                    }
                } else if allowed == 0 {
                    self.wake_by(now);
                    break 'entries;
                } else {
                    allowed -= 1;
                    *placed.entry(question.shape).or_default() += 1;
                    let explanation =
                        question.explain(&self.sites, Some(&decision), Conclusion::Placed, KEPT_CANDIDATES);
                    self.plan.placements.push(Placement {
                        id,
                        queue: queue.name.clone(),
                        bes: explanation.candidates[0].bes.clone(),
                        wait: estimate.wait,
                        transfer: estimate.transfer,
                        run: estimate.run,
                        explanation,
                    });
                }
                let site = self.sites[chosen.site].as_mut().expect("a BES that bids takes jobs");
                site.take(question.shape.resources.footprint(), chosen.opening, estimate);
            }
            entries.follow(lane, id);
        }
        placed
    }

    /// Keeps from lower queues the room that the queue just served could still use now.
    ///
    /// It leaves such room only by waiting for a busy BES, or by reaching the round's limit.
    fn withhold(&mut self, queue: &Queue, placed: &Placed) {
        let Some(line) = self.round.backlog.line(&queue.name) else { return };
        let at_limit = placed.values().sum::<u64>() >= self.round.limit as u64;
        if !((at_limit || self.reservations > 0) && self.has_room()) {
            return;
        }
        let mut claims = Vec::new();
        for lane in line.lanes() {
            let (shape, need) = (lane.shape(), lane.shape().resources.footprint());
            let left = (lane.members - placed.get(&**shape).unwrap_or(&0)).try_into().unwrap_or(u32::MAX);
            for at in self.round.fleet.suited(&queue.name, shape).iter() {
                claims.extend(self.sites[*at].as_ref().ok().map(|site| (*at, site.places(need, left), need)));
            }
        }
        for (at, count, need) in claims {
            self.sites[at].iter_mut().for_each(|site| site.withhold(count, need));
        }
    }

    fn question(&self, queue: &'a Queue, shape: &'a Arc<Shape>, entry: Entry) -> Question<'a> {
        Question { round: self.round, queue, shape, entry, suited: self.round.fleet.suited(&queue.name, shape) }
    }

    fn has_room(&self) -> bool {
        self.sites.iter().flatten().any(Site::has_room)
    }

    fn wake_by(&mut self, time: Timestamp) {
        self.plan.wake_at = Some(self.plan.wake_at.map_or(time, |planned| planned.min(time)));
    }
}
