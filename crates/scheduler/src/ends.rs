//! When one BES's attempts end, in blocks with totals, so that a forecast need not visit each of thousands.

use gridcoop_model::{AttemptId, Footprint, Name, Timestamp};

use crate::Live;
use crate::occupancy::Tally;

/// A block with more is split in two.
const BLOCK: usize = 48;

/// In order of time.
#[derive(Debug, Default)]
pub(crate) struct Ends(Vec<Block>);

/// It is never empty.
#[derive(Debug, Default)]
pub(crate) struct Block {
    pub ends: Vec<End>,
    pub total: Tally,
}

#[derive(Debug)]
pub(crate) struct End {
    pub at: Timestamp,
    pub attempt: AttemptId,
    pub queue: Name,
    pub footprint: Footprint,
}

impl Ends {
    pub(crate) fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub(crate) fn insert(&mut self, at: Timestamp, live: &Live) {
        if self.0.is_empty() {
            self.0.push(Block::default());
        }
        let (number, place) = self.find(at, live.attempt);
        let block = &mut self.0[number];
        block
            .ends
            .insert(place, End { at, attempt: live.attempt, queue: live.queue.clone(), footprint: live.footprint });
        block.total.add(1, live.footprint);
        if block.ends.len() > BLOCK {
            let mut later = Block { ends: block.ends.split_off(BLOCK / 2), total: Tally::default() };
            later.ends.iter().for_each(|end| later.total.add(1, end.footprint));
            block.total = block.total.minus(later.total);
            self.0.insert(number + 1, later);
        }
    }

    /// The end must have been inserted.
    pub(crate) fn remove(&mut self, at: Timestamp, attempt: AttemptId) {
        let (number, place) = self.find(at, attempt);
        let block = &mut self.0[number];
        block.total.release(block.ends.remove(place).footprint);
        if block.ends.is_empty() {
            self.0.remove(number);
        }
    }

    /// The block and the place in it where an end is, or belongs.
    fn find(&self, at: Timestamp, attempt: AttemptId) -> (usize, usize) {
        let number = self.0[1..].partition_point(|block| (block.ends[0].at, block.ends[0].attempt) <= (at, attempt));
        (number, self.0[number].ends.partition_point(|end| (end.at, end.attempt) < (at, attempt)))
    }
}
