//! A context's completion queue. Every operation holds a place in it from the moment it is posted, so it
//! cannot overrun.

use std::collections::VecDeque;

use super::{Card, Sender};
use crate::operation::{Purpose, Report};
use crate::{Error, Peer};

/// An entry of a context's queue. A `tag` is the one that its operation was given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Completion {
    /// A read, write or atomic has succeeded.
    Done { tag: u64 },
    /// A handler has run, and replied with `bytes`.
    Reply { tag: u64, bytes: Vec<u8> },
    /// The peer that was queried has `count` contexts.
    Contexts { tag: u64, count: usize },
    /// An address has been inserted as `peer`.
    Inserted { tag: u64, peer: Peer },
    /// Any of those has failed.
    Failed { tag: u64, error: Error },
    /// A write or atomic that `sender` posted with `data` has taken effect here.
    Arrived { sender: Sender, data: u64 },
}

pub struct Queue {
    entries: VecDeque<Completion>,
    size: usize,
    /// How many of the entries are arrivals.
    arrivals: usize,
    /// Operations that have been posted and have not ended.
    pub under_way: usize,
}

impl Queue {
    pub fn new(size: usize) -> Self {
        Self { entries: VecDeque::new(), size, arrivals: 0, under_way: 0 }
    }

    #[inline]
    pub fn check_room(&self) -> Result<(), Error> {
        let held = self.under_way + self.entries.len() - self.arrivals;
        if held < self.size { Ok(()) } else { Err(Error::Busy) }
    }

    /// Whether peers are to be held back until arrivals have been taken.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.arrivals >= self.size
    }

    #[inline]
    pub fn push(&mut self, entry: Completion) {
        self.arrivals += usize::from(matches!(entry, Completion::Arrived { .. }));
        self.entries.push_back(entry);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Completion> {
        let entry = self.entries.pop_front();
        self.arrivals -= usize::from(matches!(entry, Some(Completion::Arrived { .. })));
        entry
    }

    /// Reports that an operation has ended.
    #[inline]
    pub fn end(&mut self, mut report: Report, outcome: Result<(), Error>) {
        self.under_way -= 1;
        if let Err(error) = outcome.and_then(|()| self.succeed(&mut report)) {
            self.entries.push_back(Completion::Failed { tag: report.tag, error });
            report.counter.inspect(|counter| counter.add_error());
        }
    }

    /// Reports a success, unless that has been done.
    #[inline]
    pub fn succeed(&mut self, report: &mut Report) -> Result<(), Error> {
        let tag = report.tag;
        let entry = match std::mem::replace(&mut report.purpose, Purpose::Reported) {
            Purpose::Transfer => Completion::Done { tag },
            Purpose::Message => Completion::Reply { tag, bytes: std::mem::take(&mut report.reply) },
            Purpose::Query => {
                Completion::Contexts { tag, count: Card::from_bytes(&report.reply)?.routes.len() }
            }
            Purpose::Greeting(_) | Purpose::Reported => return Ok(()),
        };
        if !report.is_quiet {
            self.entries.push_back(entry);
        }
        if let Some(counter) = &report.counter {
            counter.add(1);
        }
        Ok(())
    }
}
