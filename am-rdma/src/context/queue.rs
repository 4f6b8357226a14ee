//! A context's completion queue. Each operation reserves its entry when it is posted, so the queue cannot overrun.

use std::collections::VecDeque;

use super::greeting::{ContextList, Sender};
use crate::operation::{Purpose, Report};
use crate::{Error, Peer};

/// An entry of a context's completion queue. `tag` is the value given to [`Operation::tag`](crate::Operation::tag).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Completion {
    /// A read, write or atomic has succeeded.
    Done { tag: u64 },
    /// The peer's handler has run on a message, and replied with `bytes`.
    Reply { tag: u64, bytes: Vec<u8> },
    /// The peer that was queried has `count` contexts.
    Contexts { tag: u64, count: usize },
    /// [`Context::insert_all`](crate::Context::insert_all) has inserted an address as `peer`.
    Inserted { tag: u64, peer: Peer },
    /// An operation or an insertion has failed with `error`.
    Failed { tag: u64, error: Error },
    /// A write or atomic that `sender` posted with `data` has taken effect here.
    Arrived { sender: Sender, data: u64 },
}

pub struct CompletionQueue {
    entries: VecDeque<Completion>,
    size: usize,
    /// How many of `entries` are [`Completion::Arrived`]. They have a limit of their own, so peers cannot block
    /// posting.
    arrivals: usize,
    /// How many operations have been posted and have not ended. Each has an entry reserved.
    pub under_way: usize,
}

impl CompletionQueue {
    pub fn new(size: usize) -> Self {
        Self { entries: VecDeque::new(), size, arrivals: 0, under_way: 0 }
    }

    /// Fails with [`Error::Busy`] if no entry is free for another operation.
    #[inline]
    pub fn check_room(&self) -> Result<(), Error> {
        let used = self.under_way + self.entries.len() - self.arrivals;
        if used < self.size { Ok(()) } else { Err(Error::Busy) }
    }

    /// Whether `size` or more arrivals are unread, so that the context must stop reading requests.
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

    /// Releases an ended operation's reservation, and reports its outcome to the queue and to its counter.
    #[inline]
    pub fn end(&mut self, mut report: Report, outcome: Result<(), Error>) {
        self.under_way -= 1;
        if let Err(error) = outcome.and_then(|()| self.succeed(&mut report)) {
            self.entries.push_back(Completion::Failed { tag: report.tag, error });
            report.counter.inspect(|counter| counter.add_error());
        }
    }

    /// Reports an operation's success, unless it has already completed locally. It fails only if a query's reply cannot
    /// be decoded.
    #[inline]
    pub fn succeed(&mut self, report: &mut Report) -> Result<(), Error> {
        let tag = report.tag;
        let entry = match std::mem::replace(&mut report.purpose, Purpose::Reported) {
            Purpose::Transfer => Completion::Done { tag },
            Purpose::Message => Completion::Reply { tag, bytes: std::mem::take(&mut report.reply) },
            Purpose::Query => Completion::Contexts {
                tag,
                count: ContextList::from_bytes(&report.reply)?.routes.len(),
            },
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
