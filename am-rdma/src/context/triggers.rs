//! Operations that wait for counters.

use std::collections::BTreeMap;

use crate::{Counter, Error, Operation, Peer};

/// Those that wait for one counter, by threshold and then in the order of posting.
type Line = BTreeMap<(u64, u64), (Peer, Operation)>;

#[derive(Default)]
pub struct Triggers {
    lines: Vec<(Counter, Line)>,
    posted: u64,
}

impl Triggers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn add(&mut self, counter: &Counter, threshold: u64, to: Peer, operation: &Operation) {
        let at = self.lines.iter().position(|(known, _)| known.is(counter)).unwrap_or_else(|| {
            self.lines.push((counter.clone(), Line::new()));
            self.lines.len() - 1
        });
        self.posted += 1;
        self.lines[at].1.insert((threshold, self.posted), (to, operation.clone()));
    }

    /// An operation whose wait is over, and whether it is to start.
    pub fn take_due(&mut self) -> Option<(Peer, Operation, Result<(), Error>)> {
        let (at, verdict) = self.lines.iter().enumerate().find_map(|(at, (counter, line))| {
            let ((threshold, _), _) = line.first_key_value()?;
            Some((at, counter.verdict(*threshold)?))
        })?;
        let (_, (to, operation)) = self.lines[at].1.pop_first()?;
        if self.lines[at].1.is_empty() {
            self.lines.swap_remove(at);
        }
        Some((to, operation, verdict))
    }

    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.lines.iter().map(|(counter, _)| counter)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Operation> + use<> {
        let lines = std::mem::take(&mut self.lines).into_iter();
        lines.flat_map(|(_, line)| line.into_values().map(|(_, operation)| operation))
    }
}
