//! A reserved slot, with a bulk buffer if the message needs one, which the caller fills and then commits.

use policy::tuning;

use super::message::INLINE;
use super::outbound::Outbound;
use super::pool::{Buffer, Pool};
use super::record::{BULK, Form, Record};
use crate::os::cache;
use crate::{Sink, Source};

/// Room for one message in shared memory. Dropping it sends nothing.
pub struct Reservation<'a> {
    pub(super) to: &'a mut Outbound,
    pub(super) pool: &'a mut Pool,
    pub(super) slot: usize,
    pub(super) buffer: Option<Buffer>,
    pub(super) len: usize,
}

impl Reservation<'_> {
    /// The bytes that are reserved, the header's among them.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Where to write the message.
    #[inline(always)]
    pub fn sink(&mut self) -> Sink<'_> {
        match &self.buffer {
            Some(buffer) => self.pool.sink(buffer, self.len),
            None => self.to.ring.slots().sink(self.slot, self.len),
        }
    }

    /// Whether a body of this length gets to its reader soonest through memory.
    #[inline(always)]
    fn is_uncached(&self, len: usize) -> bool {
        policy::is_uncached(len, || self.to.link.distance.is_far())
            && !self.buffer.as_ref().is_some_and(Buffer::is_prepared)
    }

    /// As [`Self::fill`], for a body that `produce` writes, in order, to the sinks that it is given.
    pub fn fill_with(&mut self, head: Source<'_>, mut produce: impl FnMut(Sink<'_>)) {
        let is_uncached = self.is_uncached(self.len - head.len());
        let mut sink = self.sink();
        let mut front = sink.skip(head.len());
        if is_uncached {
            sink.fill_uncached(produce)
        } else {
            produce(sink)
        }
        front.put(head);
    }

    /// Writes the message in whichever way gets it to its reader soonest.
    #[inline(always)]
    pub fn fill(&mut self, head: Source<'_>, body: Source<'_>) {
        let slot = self.to.ring.slots().address(self.slot);
        let is_uncached = self.is_uncached(body.len());
        let mut sink = self.sink();
        let mut front = sink.skip(head.len());
        // Stores leave in order, so the lines that later ones need are asked for ahead.
        if is_uncached {
            cache::prefetch_to_write(front.as_ptr());
            sink.put_uncached_then(body, || cache::prefetch_to_write(slot));
        } else {
            if body.len() < tuning::UNCACHED_MIN {
                cache::prefetch_to_write(slot);
            }
            sink.put(body);
        }
        front.put(head);
    }

    /// Sends the message.
    #[inline(always)]
    pub fn commit(self, tag: u8) {
        self.commit_as(tag, 0);
    }

    #[inline(always)]
    pub(super) fn commit_as(mut self, tag: u8, form: Form) {
        let record = Record { tag, form, len: self.len };
        let Some(buffer) = self.buffer.take() else { return self.to.commit(record) };
        self.to.ring.slots().sink(self.slot, INLINE).put_value(&(buffer.offset() as u64));
        self.to.commit(Record { form: form | BULK, ..record });
        self.to.loans.push_back((self.to.ring.committed(), buffer));
    }
}

impl Drop for Reservation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.to.held -= buffer.size();
            self.pool.put(buffer);
        }
    }
}
