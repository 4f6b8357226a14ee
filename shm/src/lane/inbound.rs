//! The receiver's state for one peer: reads that peer's ring, checks each record, and delivers the messages.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use policy::{HoldOff, tuning};
use zerocopy::IntoBytes;

use super::message::{INLINE, MAX_MESSAGE, Malformed, Message, SPREAD_MAX, Verdict};
use super::poll_set::PollSet;
use super::record::{BULK, HAND_OVER, LAST_PART, MIGRATORY, PART, Record, SPREAD};
use super::usage::Usage;
use crate::error::{Context, Error};
use crate::layout::POOLED_RINGS;
use crate::memory::Memory;
use crate::os::cache;
use crate::os::growing::Growing;
use crate::os::region::Words;
use crate::pattern::Pattern;
use crate::sync::doorbell::Watcher;
use crate::sync::ring::{Consumer, Entry, SLOT};
use crate::{Link, PeerId, Sink, Source, Waiters};

/// The reason that is reported for a record whose form, length or offset is invalid.
const MALFORMED: Malformed = "a malformed record";

/// The circumstances in which a batch of records is read.
struct Batch {
    /// Whether more messages are likely to follow without an answer, so that prefetching them pays.
    is_stream: bool,
    /// Whether an outer handler is still reading a record of the same ring.
    is_nested: bool,
}

/// The stream from one peer. A handler may poll the same ring again, so all methods take `&self`.
pub struct Inbound {
    ring: Consumer<Words>,
    pub from: PeerId,
    /// Whether a handler is running for this peer, which tells a nested poll not to return credit.
    is_delivering: Cell<bool>,
    /// Whether a record was malformed. If a nested poll found it, this stops the outer poll too.
    is_rejected: Cell<bool>,
    /// The flag that tells the peer whether this ring is polled, or needs the doorbell.
    pub watch: Watcher<Words>,
    /// The bit by which the peer asks to be woken by the next credit.
    stall: Waiters<Words>,
    /// The peer's bulk buffers, mapped only as far as they have been read, since `ulimit -v` counts all mappings.
    pool: RefCell<Growing>,
    /// The error from mapping `pool`, if that failed. It is reported in place of a protocol error.
    pub failure: Cell<Option<Error>>,
    /// The bytes so far of a message that arrives in several parts.
    parts: Cell<Vec<u8>>,
    /// The word that says whether the pair holds off its polls for answers, and on the leader what decides that.
    is_held: Words,
    timings: Option<RefCell<HoldOff>>,
    link: Arc<Link>,
    usage: Usage,
}

impl Inbound {
    pub fn new(from: PeerId, usage: Usage, link: Arc<Link>) -> Self {
        let (is_delivering, is_rejected, parts) = Default::default();
        Self {
            ring: link.inbox.consumer(
                usage.lane,
                &link.outbox,
                link.home().map(|home| home.rings(usage.lane)),
            ),
            from,
            is_delivering,
            is_rejected,
            watch: link.outbox.watcher(usage.lane),
            stall: link.inbox.stall(usage.lane),
            pool: RefCell::new(link.take_bulk(usage.lane)),
            failure: Cell::new(None),
            parts,
            is_held: link.inbox.hold_off(usage.lane),
            timings: link.is_leader().then(RefCell::default),
            link,
            usage,
        }
    }

    /// Whether the peer is across SCIF, where it needs a system call to notify this process.
    pub fn is_across(&self) -> bool {
        self.ring.credit().is_across()
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        self.ring.peek().is_some()
    }

    /// Whether this process has sent to the peer since its last message, and so may be waiting for an answer.
    #[inline(always)]
    pub fn is_answer_due(&self) -> bool {
        self.pattern().answer_slot().is_some()
    }

    #[inline(always)]
    fn pattern(&self) -> &Pattern {
        &self.link.patterns[self.usage.answered_on.index()]
    }

    /// Comes before the first poll for an answer, and delays it if the pair has found that faster. Returns whether it
    /// did.
    #[inline(always)]
    pub fn hold_off(&self) -> bool {
        if let Some(is_held) = self.timings.as_ref().and_then(|it| it.borrow_mut().note_turn()) {
            self.link.set_hold_off([self.usage.lane, self.usage.answered_on], is_held);
        }
        let is_held = self.is_held.load(0, Ordering::Relaxed) != 0;
        if is_held {
            self.let_peer_answer();
        }
        is_held
    }

    #[inline(never)]
    fn let_peer_answer(&self) {
        // Counting from the end of the send's store lets a pair get back into step after a poll that came too early.
        fence(Ordering::SeqCst);
        cache::hold_loads();
        // The peer holds off too, so this line stays here until the next send has filled it.
        self.pattern().answer_slot().into_iter().for_each(cache::prefetch_to_write);
        (0..tuning::HOLD_OFF_HINTS).for_each(|_| cache::spin_hint());
        cache::hold_loads();
    }

    /// Adds the slot of the next record to `set`. Returns false if the record has already come, since `set` would then
    /// never show a change.
    pub fn add_to(&self, set: &mut PollSet) -> bool {
        let (slots, at) = self.ring.next_slot();
        set.add(slots.part(at, SLOT).into_words());
        !self.has_records()
    }

    /// Delivers a batch of messages, returns the credit, and wakes the peer if it waits for that credit. The result is
    /// the number of records read. `is_busy` says whether the previous poll found records too.
    #[inline(never)]
    pub fn drain(
        &self,
        is_busy: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Result<usize, Malformed> {
        let is_nested = self.is_delivering.replace(true);
        let outcome = self.deliver_batch(is_busy, is_nested, deliver);
        // A credit frees all earlier records, so a nested poll must give none: the outer handler is still reading its
        // record.
        if !is_nested {
            self.ring.release();
            if self.stall.has_any() {
                self.stall.take();
                self.link.wake();
            }
        }
        self.is_delivering.set(is_nested);
        outcome.inspect_err(|_| self.is_rejected.set(true))
    }

    /// Delivers up to `RECORDS_PER_VISIT` records of a stream. In a conversation, where this process has sent to the
    /// peer since its last message, it delivers only one record, and prefetches the slot that the answer will take.
    #[inline(always)]
    fn deliver_batch(
        &self,
        is_busy: bool,
        is_nested: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Result<usize, Malformed> {
        // On a lane that answers every message at once, sends and arrivals always alternate. Only `is_busy` can then
        // tell a stream from a conversation.
        let is_answered_at_once = self.usage.is_answered_at_once;
        let answer =
            if is_answered_at_once && is_busy { None } else { self.pattern().take_answer_slot() };
        if is_answered_at_once && let Some(slot) = answer {
            cache::prefetch_to_write(slot);
        }
        for count in 0..tuning::RECORDS_PER_VISIT {
            let Some(Entry { label, payload }) =
                self.ring.peek().filter(|_| !self.is_rejected.get())
            else {
                return Ok(count);
            };
            let (record, slots) = (Record::from_label(label), self.ring.slots());
            let slot = slots.source(payload, INLINE).ok_or(MALFORMED)?;
            self.ring.advance();
            let flow = match slot.get(0..record.len) {
                Some(bytes) if record.form == 0 => {
                    deliver(Message { from: self.from, tag: record.tag, bytes })
                }
                _ if record.form == SPREAD => self.deliver_spread(record, slot, answer, deliver),
                _ => self.deliver_long(
                    label,
                    slot,
                    Batch { is_stream: answer.is_none(), is_nested },
                    deliver,
                ),
            }?;
            if answer.is_some() || flow.is_break() {
                if let Some(slot) = answer.filter(|_| !is_answered_at_once) {
                    cache::prefetch_to_write(slot);
                }
                return Ok(count + 1);
            }
        }
        Ok(tuning::RECORDS_PER_VISIT)
    }

    /// Gathers a message from its first `slot` and the next ones, and delivers the copy.
    #[inline(never)]
    fn deliver_spread(
        &self,
        Record { tag, len, .. }: Record,
        slot: Source<'_>,
        answer: Option<*const u8>,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Verdict {
        let slots = (len <= SPREAD_MAX).then(|| len.div_ceil(INLINE)).ok_or(MALFORMED)?;
        (1..slots).for_each(|later| cache::prefetch(slot.as_ptr().wrapping_add(later * SLOT)));
        // An answer is probably as long. Nobody polls its later slots, so their lines can be taken early.
        if let Some(first) = answer {
            (1..slots).for_each(|later| cache::prefetch_to_write(first.wrapping_add(later * SLOT)));
        }
        // It is made of words, so that a header in it is aligned as in a slot.
        let mut whole = [0u64; SPREAD_MAX / size_of::<u64>()];
        let mut sink = Sink::from(whole.as_mut_bytes());
        sink.put(slot);
        for _ in 1..slots {
            let Entry { payload, .. } = self.ring.peek().ok_or(MALFORMED)?;
            sink.put(self.ring.slots().source(payload, INLINE).ok_or(MALFORMED)?);
            self.ring.advance();
        }
        deliver(Message { from: self.from, tag, bytes: whole.as_bytes()[..len].into() })
    }

    /// Handles any record but a whole message in its slots: a hand-over, a message in a buffer, or a part.
    #[inline(never)]
    fn deliver_long(
        &self,
        label: u64,
        slot: Source<'_>,
        Batch { is_stream, is_nested }: Batch,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Verdict {
        let (mut whole, Record { tag, form, len }) = (Vec::new(), Record::from_label(label));
        if form == HAND_OVER {
            return self.follow(len).map(ControlFlow::Continue).ok_or(MALFORMED);
        }
        if form & BULK != 0 {
            self.map_pool({ slot }.take::<usize>().unwrap_or(0).saturating_add(len))?;
        }
        let pool = self.pool.borrow();
        let flow = match self.read_long(&pool, label, slot, is_stream, &mut whole)? {
            Some(bytes) => deliver(Message { from: self.from, tag, bytes })?,
            None => ControlFlow::Continue(()),
        };
        if form & MIGRATORY != 0
            && let Some((buffers, position)) = self.link.migratory().zip({ slot }.take())
        {
            buffers.keep(position);
        }
        // The credit goes back at once, so that the sender can reuse the bulk buffer. Messages in slots share one
        // credit per batch, since a sender that is short of slots would take the credit's cache line after each store.
        if !is_nested {
            self.ring.release();
        }
        Ok(flow)
    }

    /// Switches to the ring that a [`HAND_OVER`] record names by `number`. Returns `None` if the peer has no such ring.
    #[cold]
    fn follow(&self, number: usize) -> Option<()> {
        let (long, short) = (self.link.home()?.slots, self.link.outbox.shared()?.shape.slots);
        match number.checked_sub(1) {
            None => self.ring.follow(None, short),
            Some(ring @ ..POOLED_RINGS) => self.ring.follow(Some(ring * long * SLOT), long),
            Some(_) => return None,
        }
        Some(())
    }

    /// Makes sure that the first `len` bytes of the peer's pool are mapped. Growing the mapping may move it, so a
    /// re-entrant lane, whose outer handler could still be reading there, maps the whole pool the first time.
    #[inline(always)]
    fn map_pool(&self, len: usize) -> Result<(), Malformed> {
        let pool = self.pool.borrow();
        let len =
            if self.usage.is_reentrant { pool.whole_len() } else { len.min(pool.whole_len()) };
        if pool.source(0, len).is_some() {
            return Ok(());
        }
        drop(pool);
        self.pool.borrow_mut().grow(len).trying_to("map its shared memory").map_err(|error| {
            self.failure.set(Some(error));
            MALFORMED
        })
    }

    /// The bytes of the record with `label`, in `slot`, in `pool` or in a migratory buffer. It is `None` if the
    /// peer's offset or length is out of bounds.
    #[inline(always)]
    fn bytes<'a>(
        &'a self,
        pool: &'a Growing,
        label: u64,
        mut slot: Source<'a>,
    ) -> Option<Source<'a>> {
        let Record { form, len, .. } = Record::from_label(label);
        match form & (BULK | MIGRATORY) {
            0 => slot.get(0..len),
            BULK => pool.source(slot.take()?, len),
            _ => self.link.migratory()?.source(slot.take()?, len),
        }
    }

    /// The message that a bulk record or a part completes, or `None` while more parts are to come. A message that came
    /// in parts is moved to `whole`, which the result then borrows.
    #[inline(always)]
    fn read_long<'a>(
        &'a self,
        pool: &'a Growing,
        label: u64,
        slot: Source<'a>,
        is_stream: bool,
        whole: &'a mut Vec<u8>,
    ) -> Result<Option<Source<'a>>, Malformed> {
        // The sender reads the credit to reclaim its buffers, so the credit's line must be fetched back before the next
        // store to it.
        cache::prefetch_to_write(self.ring.credit().address(0));
        // A later message of a stream lies in another buffer, which the hardware prefetcher cannot predict.
        if is_stream
            && let Some(later) = self.ring.peek_ahead(tuning::SLOTS_READ_AHEAD)
            && let Some(slot) = self.ring.slots().source(later.payload, INLINE)
            && let Some(bytes) = self.bytes(pool, later.label, slot)
        {
            cache::for_lines(
                bytes.slice(0..bytes.len().min(tuning::READ_AHEAD_BYTES)),
                cache::prefetch,
            );
        }
        let Record { form, len, .. } = Record::from_label(label);
        let bytes = self.bytes(pool, label, slot).ok_or(MALFORMED)?;
        match form & !(BULK | MIGRATORY) {
            0 => {
                cache::for_lines(
                    bytes.slice(0..len.min(tuning::PREFETCHED_BYTES)),
                    cache::prefetch,
                );
                Ok(Some(bytes))
            }
            part @ (PART | LAST_PART) => {
                let mut parts = self.parts.take();
                if parts.len() + len > MAX_MESSAGE {
                    return Err(MALFORMED);
                }
                bytes.append_to(&mut parts);
                if part == PART {
                    self.parts.set(parts);
                    return Ok(None);
                }
                *whole = parts;
                Ok(Some(whole.as_slice().into()))
            }
            _ => Err(MALFORMED),
        }
    }
}
