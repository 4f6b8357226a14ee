//! The ring from one peer, and the checks on what it holds.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::sync::Arc;

use policy::tuning;

use super::message::{INLINE, MAX_MESSAGE, Malformed, Message, Verdict};
use super::poll_set::PollSet;
use super::record::{BULK, HAND_OVER, LAST_PART, PART, Record};
use super::usage::Usage;
use crate::error::{Context, Error};
use crate::layout::POOLED_RINGS;
use crate::os::cache;
use crate::os::growing::Growing;
use crate::os::region::Words;
use crate::sync::doorbell::Watcher;
use crate::sync::ring::{Consumer, Entry, SLOT};
use crate::{Link, PeerId, Source, Waiters};

const MALFORMED: Malformed = "a malformed record";

/// A delivery may read the same ring again, so all of this is used through shared references.
pub struct Inbound {
    ring: Consumer<Words>,
    pub from: PeerId,
    is_delivering: Cell<bool>,
    is_rejected: Cell<bool>,
    pub watch: Watcher<Words>,
    stall: Waiters<Words>,
    /// The peer's bulk buffers.
    pool: RefCell<Growing>,
    /// Why they could not be mapped, if that is why the peer is given up.
    pub failure: Cell<Option<Error>>,
    /// The parts so far of a message that comes in several.
    parts: Cell<Vec<u8>>,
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
            link,
            usage,
        }
    }

    /// Whether the sender needs a system call to notify us.
    pub fn is_across(&self) -> bool {
        self.ring.credit().is_across()
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        self.ring.peek().is_some()
    }

    /// Adds the slot in which the next record will come, and returns whether that is empty yet.
    pub fn add_to(&self, set: &mut PollSet) -> bool {
        let (slots, at) = self.ring.next_slot();
        set.add(slots.part(at, SLOT).into_words());
        !self.has_records()
    }

    /// Delivers a batch of a stream, or one message of a conversation, and returns how many records
    /// that took. `is_busy` says whether the last poll found any.
    #[inline(never)]
    pub fn drain(
        &self,
        is_busy: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Result<usize, Malformed> {
        let is_nested = self.is_delivering.replace(true);
        let outcome = self.deliver_batch(is_busy, is_nested, deliver);
        // A credit covers all earlier records, and an outer delivery is still reading one.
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

    #[inline(always)]
    fn deliver_batch(
        &self,
        is_busy: bool,
        is_nested: bool,
        deliver: &mut impl FnMut(Message<'_>) -> Verdict,
    ) -> Result<usize, Malformed> {
        // Where every message is answered at once, only their pace shows a stream.
        let Usage { answered_on, is_answered_at_once: is_prompt, .. } = self.usage;
        let answer = if is_prompt && is_busy {
            None
        } else {
            self.link.patterns[answered_on.index()].note_heard()
        };
        if is_prompt && let Some(slot) = answer {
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
                _ => self.deliver_long(label, slot, (answer.is_none(), is_nested), deliver),
            }?;
            if answer.is_some() || flow.is_break() {
                if let Some(slot) = answer.filter(|_| !is_prompt) {
                    cache::prefetch_to_write(slot);
                }
                return Ok(count + 1);
            }
        }
        Ok(tuning::RECORDS_PER_VISIT)
    }

    #[inline(never)]
    fn deliver_long(
        &self,
        label: u64,
        slot: Source<'_>,
        (is_stream, is_nested): (bool, bool),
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
        // A sender that is short of slots takes the credit's line each time, so only buffers go back at once.
        if !is_nested {
            self.ring.release();
        }
        Ok(flow)
    }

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

    /// Maps the first `len` bytes of the peer's pool. That may move it, so where an outer delivery could be reading
    /// from it, all is mapped the first time.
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

    #[inline(always)]
    fn bytes<'a>(&self, pool: &'a Growing, label: u64, mut slot: Source<'a>) -> Option<Source<'a>> {
        let Record { form, len, .. } = Record::from_label(label);
        match form & BULK {
            0 => slot.get(0..len),
            _ => pool.source(slot.take::<u64>()?.try_into().ok()?, len),
        }
    }

    /// The message that a record completes, if any, where that does not fit its slot. One that came in
    /// parts is moved to `whole`.
    #[inline(always)]
    fn read_long<'a>(
        &'a self,
        pool: &'a Growing,
        label: u64,
        slot: Source<'a>,
        is_stream: bool,
        whole: &'a mut Vec<u8>,
    ) -> Result<Option<Source<'a>>, Malformed> {
        // The sender looks at the credit to get its buffers back.
        cache::prefetch_to_write(self.ring.credit().address(0));
        // The processor cannot find the later messages of a stream by itself.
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
        match form & !BULK {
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
