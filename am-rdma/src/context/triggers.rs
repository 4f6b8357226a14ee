//! The triggered operations of a context, each of which waits until a counter reaches its threshold.

use std::collections::BTreeMap;

use crate::{Counter, Error, Operation, Peer};

/// The operations that wait for one counter. The key is the threshold, and then the order of posting.
type ByThreshold = BTreeMap<(u64, u64), (Peer, Operation)>;

#[derive(Default)]
pub struct Triggers {
    waiting: Vec<(Counter, ByThreshold)>,
    posted: u64,
}

impl Triggers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn add(&mut self, counter: &Counter, threshold: u64, to: Peer, operation: &Operation) {
        let at =
            self.waiting.iter().position(|(known, _)| known.is(counter)).unwrap_or_else(|| {
                self.waiting.push((counter.clone(), ByThreshold::new()));
                self.waiting.len() - 1
            });
        self.posted += 1;
        self.waiting[at].1.insert((threshold, self.posted), (to, operation.clone()));
    }

    /// Removes an operation whose wait is over. The result is `Ok` if it is to start, or the error that it fails with.
    pub fn take_due(&mut self) -> Option<(Peer, Operation, Result<(), Error>)> {
        let (at, verdict) =
            self.waiting.iter().enumerate().find_map(|(at, (counter, operations))| {
                let ((threshold, _), _) = operations.first_key_value()?;
                Some((at, counter.verdict(*threshold)?))
            })?;
        let (_, (to, operation)) = self.waiting[at].1.pop_first()?;
        if self.waiting[at].1.is_empty() {
            self.waiting.swap_remove(at);
        }
        Some((to, operation, verdict))
    }

    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.waiting.iter().map(|(counter, _)| counter)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Operation> + use<> {
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        waiting.flat_map(|(_, operations)| operations.into_values().map(|(_, operation)| operation))
    }
}
