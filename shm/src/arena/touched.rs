//! Gives the program's long blocks huge pages where `malloc`'s would get them, although the system gives shared memory
//! none. A range is collapsed once the program has touched it, so a block takes as much memory as one of `malloc`'s, on
//! the same NUMA nodes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use policy::tuning;

use crate::os::pages::{HUGE_PAGE, collapse, huge_ranges, is_busy};
use crate::segments::Segment;

/// A range cannot be moved while a page of it is being faulted in, or for good if a network has pinned one. So it is
/// tried again, but only this often.
const RETRIES: u32 = 12;

/// The ranges of the program's blocks that wait for their first touch.
#[derive(Default)]
pub struct Untouched {
    starts: BTreeSet<usize>,
    /// When to look at them next, and how long the pause before that is.
    next_look: Option<(Instant, Duration)>,
    /// How often in a row a range has been too busy to move.
    retries: u32,
}

impl Untouched {
    pub fn add(&mut self, block: Range<usize>) {
        self.starts.extend(huge_ranges(block));
        self.next_look =
            Some((Instant::now() + tuning::FIRST_TOUCH_LOOK, tuning::FIRST_TOUCH_LOOK));
    }

    pub fn remove(&mut self, block: Range<usize>) {
        huge_ranges(block).for_each(|start| _ = self.starts.remove(&start));
    }

    /// When [`Self::collapse_one`] is next due.
    pub fn next_look(&self) -> Option<Instant> {
        self.next_look.filter(|_| !self.starts.is_empty()).map(|(when, _)| when)
    }

    /// The first of the ranges in `segment` that has a page. The kernel skips the holes, however long they are.
    fn first_touched(&self, segment: &Segment) -> Option<usize> {
        let base = segment.region().address(0).addr();
        let (mut from, end) = (base, base + segment.region().len());
        loop {
            let start = *self.starts.range(from.min(end)..end).next()?;
            let touched = (base + segment.next_data(start - base)?) / HUGE_PAGE * HUGE_PAGE;
            if self.starts.contains(&touched) {
                return Some(touched);
            }
            from = touched + HUGE_PAGE;
        }
    }

    /// Collapses one touched range, if a look is due, and returns whether that has made a huge page.
    pub fn collapse_one(&mut self, segments: &[Segment]) -> bool {
        let now = Instant::now();
        let Some((_, pause)) = self.next_look.filter(|(when, _)| *when <= now) else {
            return false;
        };
        let Some(start) = segments.iter().find_map(|segment| self.first_touched(segment)) else {
            let pause = (2 * pause).min(tuning::RAREST_TOUCH_LOOK);
            self.next_look = Some((now + pause, pause));
            return false;
        };
        let (outcome, pause) = (collapse(start), tuning::FIRST_TOUCH_LOOK);
        if is_busy(&outcome) && self.retries < RETRIES {
            self.retries += 1;
            self.next_look = Some((Instant::now() + pause * self.retries, pause));
        } else {
            (self.retries, self.next_look) = (0, Some((now, pause)));
            self.starts.remove(&start);
        }
        outcome.is_ok()
    }
}
