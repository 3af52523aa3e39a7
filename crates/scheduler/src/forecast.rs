//! What a round has planned on one BES, over time. Times are lengths from the round's instant.

use std::collections::BTreeMap;
use std::iter;
use std::time::Duration;

use gridcoop_model::{Footprint, Name};

use crate::Estimate;

/// At one instant, ends come before starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edge {
    End,
    Start,
}

/// A job takes room or gives it back.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Change<'a> {
    pub at: Duration,
    pub edge: Edge,
    pub queue: &'a Name,
    pub footprint: Footprint,
}

#[derive(Debug, Default)]
pub(crate) struct Forecast<'a> {
    /// The number keeps simultaneous changes apart.
    changes: BTreeMap<(Duration, Edge, usize), Change<'a>>,
    /// When the last reservation starts.
    pub last_start: Option<Duration>,
    /// When the placed jobs' inputs will all have arrived.
    transfers_end: Duration,
    /// The start and end of each reservation's transfer.
    later_transfers: Vec<(Duration, Duration)>,
}

impl<'a> Forecast<'a> {
    pub(crate) fn place(&mut self, queue: &'a Name, footprint: Footprint, estimate: Estimate) {
        self.transfers_end = self.transfers_end.max(estimate.transfer);
        self.note(Change { at: estimate.finish(), edge: Edge::End, queue, footprint });
    }

    pub(crate) fn reserve(&mut self, queue: &'a Name, footprint: Footprint, estimate: Estimate) {
        self.last_start = self.last_start.max(Some(estimate.wait));
        self.later_transfers.push((estimate.wait, estimate.wait.saturating_add(estimate.transfer)));
        self.note(Change { at: estimate.wait, edge: Edge::Start, queue, footprint });
        self.note(Change { at: estimate.finish(), edge: Edge::End, queue, footprint });
    }

    /// How long a transfer takes on the shared link, given how long it would take `alone`.
    ///
    /// It is done once the link has also carried what was under way, so the nth of equal transfers takes n times as long.
    pub(crate) fn transfer(&self, start: Duration, alone: Duration) -> Duration {
        if alone.is_zero() {
            return alone;
        }
        let begun = self.later_transfers.iter().filter(|(begins, _)| *begins <= start);
        let clear = begun.map(|(_, ends)| *ends).fold(self.transfers_end, Duration::max);
        clear.saturating_sub(start).saturating_add(alone)
    }

    /// The planned changes and the given ends of live attempts, together in order of time.
    pub(crate) fn with(&self, ends: impl Iterator<Item = Change<'a>>) -> impl Iterator<Item = Change<'a>> {
        let (mut ends, mut planned) = (ends.peekable(), self.changes.values().copied().peekable());
        iter::from_fn(move || {
            ends.next_if(|end| planned.peek().is_none_or(|change| end.at <= change.at)).or_else(|| planned.next())
        })
    }

    fn note(&mut self, change: Change<'a>) {
        self.changes.insert((change.at, change.edge, self.changes.len()), change);
    }
}
