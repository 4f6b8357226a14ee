//! A reserved slot, with a bulk buffer if the message needs one, which the caller fills and then commits.

use policy::tuning;

use super::message::INLINE;
use super::outbound::Outbound;
use super::pool::{Buffer, Pool};
use super::record::{BULK, Form, MIGRATORY, Record};
use crate::os::cache;
use crate::{Migratory, Sink, Source};

/// Where the bytes of a message lie.
pub(super) enum Room {
    /// In the ring's slot, as for up to [`INLINE`] bytes.
    Slot,
    Bulk(Buffer),
    /// At this position in the link's migratory buffers.
    Migratory(usize),
}

/// Space for one message in shared memory. Dropping it without [`Self::commit`] sends nothing and frees the space.
pub struct Reservation<'a> {
    pub(super) to: &'a mut Outbound,
    pub(super) pool: &'a mut Pool,
    /// The offset of the slot's payload in the ring.
    pub(super) slot: usize,
    pub(super) room: Room,
    pub(super) len: usize,
}

impl Reservation<'_> {
    /// How many bytes are reserved, including the header. After [`Sender::reserve_up_to`](super::Sender::reserve_up_to)
    /// this may be fewer than were asked for.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The reserved bytes, in the slot or in a buffer, for a caller that writes the message itself.
    #[inline(always)]
    pub fn sink(&mut self) -> Sink<'_> {
        match &self.room {
            Room::Slot => self.to.ring.slots().sink(self.slot, self.len),
            Room::Bulk(buffer) => self.pool.sink(buffer, self.len),
            Room::Migratory(position) => self.migratory().sink(*position, self.len),
        }
    }

    fn migratory(&self) -> &Migratory {
        self.to.link.migratory().expect("a migratory buffer was taken from a link that has none")
    }

    /// Whether a body of `len` bytes is written past the caches, as suits a long body for a distant reader. A prepared
    /// or migratory buffer never is, since its lines are already in this core's cache.
    #[inline(always)]
    fn is_uncached(&self, len: usize) -> bool {
        matches!(&self.room, Room::Bulk(buffer) if !buffer.is_prepared())
            && policy::is_uncached(len, || self.to.link.distance.is_far())
    }

    /// Like [`Self::fill`], for a body that is not contiguous. `produce` must fill each sink that it is given with the
    /// next bytes of the body.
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

    /// Copies `head` and `body` into the reservation, through or past the caches, whichever reaches the reader sooner.
    #[inline(always)]
    pub fn fill(&mut self, head: Source<'_>, body: Source<'_>) {
        let slot = self.to.ring.slots().address(self.slot);
        let is_uncached = self.is_uncached(body.len());
        let mut sink = self.sink();
        let mut front = sink.skip(head.len());
        // Stores become visible in order, so one cache miss delays all later stores. The lines of the header and of the
        // slot, which are written last, are therefore prefetched.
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

    /// Sends the message that has been written, with `tag` to select the receiver's handler.
    #[inline(always)]
    pub fn commit(self, tag: u8) {
        self.commit_as(tag, 0);
    }

    /// Sends the message with the flags `form`. A bulk buffer stays held by the peer until its credit passes this
    /// record.
    #[inline(always)]
    pub(super) fn commit_as(mut self, tag: u8, form: Form) {
        let record = Record { tag, form, len: self.len };
        let room = std::mem::replace(&mut self.room, Room::Slot);
        let (kind, place) = match &room {
            Room::Slot => return self.to.commit(record),
            Room::Bulk(buffer) => (BULK, buffer.offset()),
            Room::Migratory(position) => (MIGRATORY, *position),
        };
        self.to.ring.slots().sink(self.slot, INLINE).put_value(&(place as u64));
        self.to.commit(Record { form: form | kind, ..record });
        if let Room::Bulk(buffer) = room {
            self.to.in_flight.push_back((self.to.ring.committed(), buffer));
        }
    }
}

impl Drop for Reservation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match std::mem::replace(&mut self.room, Room::Slot) {
            Room::Slot => {}
            Room::Bulk(buffer) => {
                self.to.held -= buffer.size();
                self.pool.put(buffer);
            }
            Room::Migratory(position) => self.migratory().keep(position),
        }
    }
}
