//! Moves the program's buffers to huge pages once they have carried enough messages to pay for that. Single copy pins
//! each page of its source, and on small pages that takes longer than the copy itself.
//!
//! The service thread does it, one range of 2 MiB at a time, so that no call waits for it. It does so only while a
//! transfer of the buffer is under way, since at any other time the program may have freed the buffer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use config::{Counter, Counts};
use policy::tuning;

use crate::lock;
use crate::orders::Orders;
use crate::os::pages::{
    allows_huge_pages, collapse, first_huge_stretch, huge_ranges, is_busy, is_private_and_resident,
};

/// The starts of the ranges that may be collapsed during one transfer. It is locked while one is.
type Ranges = Arc<Mutex<Vec<usize>>>;

/// Lets the service thread collapse ranges of a buffer. Drop it before the program gets the buffer back.
pub struct Lease(Ranges);

impl Drop for Lease {
    /// Waits for a collapse that has begun, and withdraws the others.
    fn drop(&mut self) {
        lock(&self.0).clear();
    }
}

/// How often a range has carried a message.
#[derive(Default)]
struct Uses {
    count: u32,
    /// The count before which no further collapse is tried.
    next_try: u32,
}

#[derive(Default)]
struct State {
    uses: HashMap<usize, Uses>,
    leases: Vec<Ranges>,
    /// The average time that a collapse has lately taken, which depends on how scattered free memory is.
    cost: Duration,
}

impl State {
    /// Counts a transfer of `bytes`, and returns the ranges for which a collapse is due.
    fn note_transfer(&mut self, bytes: Range<usize>) -> Vec<usize> {
        if self.uses.len() > tuning::COUNTED_RANGES_MAX {
            self.uses.clear();
        }
        let (least, most) = policy::collapses(bytes.len(), self.cost);
        let mut due = Vec::new();
        // A peer copies from the front, and a page that it has pinned cannot be moved.
        for start in huge_ranges(bytes).rev() {
            let Uses { count, next_try } = self.uses.entry(start).or_default();
            *count = count.saturating_add(1);
            if *count >= least.max(*next_try) && due.len() < most {
                // The transfer may end first, or a page may be pinned. Later tries come ever more rarely.
                *next_try = count.saturating_add(1 + (*count - least) / 4);
                due.push(start);
            }
        }
        due
    }

    /// Notes that the range at `start` is huge now, or cannot be. It is looked at again only much later, in case the
    /// program has put another buffer there.
    fn note_settled(&mut self, start: usize) {
        if let Some(Uses { count, next_try }) = self.uses.get_mut(&start) {
            *next_try = count.saturating_mul(8);
        }
    }
}

/// What a node knows of its program's buffers. Any thread may use it.
pub struct Collapser {
    state: Mutex<State>,
    orders: Orders,
    counts: &'static Counts,
}

impl Collapser {
    pub(crate) fn new(orders: Orders, counts: &'static Counts) -> Self {
        Self { state: Mutex::default(), orders, counts }
    }

    /// Counts a transfer to or from the private memory `bytes`, with a peer that single copy reaches. The result must
    /// be kept until the transfer has ended.
    pub fn note_transfer(&self, bytes: Range<usize>) -> Option<Lease> {
        let mut state = lock(&self.state);
        let due = Some(state.note_transfer(bytes)).filter(|due| !due.is_empty())?;
        let ranges = Arc::new(Mutex::new(due));
        state.leases.push(Arc::clone(&ranges));
        drop(state);
        self.orders.wake();
        Some(Lease(ranges))
    }

    /// Collapses one range that is due, on the service thread. Returns whether more may be due.
    pub(crate) fn step(&self) -> bool {
        let Some(lease) = lock(&self.state).leases.last().cloned() else { return false };
        let mut ranges = lock(&lease);
        let Some(start) = ranges.pop() else {
            lock(&self.state).leases.retain(|other| !Arc::ptr_eq(other, &lease));
            return true;
        };
        let began = Instant::now();
        let is_wanted = allows_huge_pages() && is_private_and_resident(start) && !is_huge(start);
        let outcome = is_wanted.then(|| collapse(start));
        drop(ranges);
        let mut state = lock(&self.state);
        if let Some(Ok(())) = outcome {
            self.counts.add(Counter::Collapses, 1);
        }
        if outcome.is_some() {
            state.cost = (3 * state.cost + began.elapsed()) / 4;
        }
        if !outcome.as_ref().is_some_and(is_busy) {
            state.note_settled(start);
        }
        true
    }
}

/// Whether the range at `start` is known to lie on a huge page already.
fn is_huge(start: usize) -> bool {
    first_huge_stretch("self", start as u64..start as u64 + 1).is_ok_and(|found| found.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::pages::HUGE_PAGE;

    #[test]
    fn only_whole_ranges_come_due_one_at_a_time_and_later_where_a_collapse_is_slow() {
        let bytes = HUGE_PAGE - 1..4 * HUGE_PAGE - 1;
        let due_at = |cost| {
            let mut state = State { cost, ..State::default() };
            let mut found = Vec::new();
            for transfer in 1..=200 {
                for start in state.note_transfer(bytes.clone()) {
                    state.note_settled(start);
                    found.push((transfer, start / HUGE_PAGE));
                }
            }
            found
        };
        assert_eq!(due_at(Duration::ZERO), [(32, 2), (33, 1)]);
        assert_eq!(due_at(Duration::from_millis(3)), [(100, 2), (101, 1)]);
    }
}
