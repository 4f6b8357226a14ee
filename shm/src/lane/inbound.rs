//! The ring from one peer, and the checks on what it holds.

use std::sync::Arc;

use super::record::{BULK, LAST_PART, PART, Record};
use super::{INLINE, Lane, MAX_MESSAGE, Message};
use crate::os::cache;
use crate::os::region::{Region, Words};
use crate::sync::doorbell::Watcher;
use crate::sync::ring::{Consumer, Entry};
use crate::{Link, PeerId, Source};

/// The most records that one visit reads, so that a busy sender neither starves the others nor
/// piles up messages that nobody has asked for yet.
const BATCH: usize = 32;

/// How much of a bulk message is fetched at once, while its header is still being looked at.
const FETCHED_AT_ONCE: usize = 4096 + 128;

/// Which later message of a stream is fetched ahead, and how much of it.
const READ_AHEAD: u64 = 2;
const FORESEEN: usize = 1024 + 128;

/// A record that no sender writes.
pub struct Malformed;

pub struct Inbound {
    ring: Consumer<Words>,
    pub from: PeerId,
    pub watch: Watcher<Words>,
    long: Long,
    link: Arc<Link>,
    lane: Lane,
}

impl Inbound {
    pub fn new(from: PeerId, lane: Lane, link: Arc<Link>) -> Self {
        Self {
            ring: link.inbox.consumer(lane, &link.outbox),
            from,
            watch: link.outbox.watcher(lane),
            long: Long { pool: link.bulk(lane), parts: Vec::new(), is_whole: false },
            link,
            lane,
        }
    }

    /// Whether the sender needs a system call to ring.
    pub fn is_across(&self) -> bool {
        self.ring.credit().is_across()
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        self.ring.peek().is_some()
    }

    /// Delivers a batch of a stream, or one message of a conversation, and returns how many records
    /// that took. `is_busy` says whether the last poll found any.
    #[inline(never)]
    pub fn drain(
        &mut self,
        is_busy: bool,
        deliver: &mut impl FnMut(Message<'_>),
    ) -> Result<usize, Malformed> {
        // Every request is answered, and at once, so there only their pace shows a stream.
        let is_request = self.lane == Lane::Requests;
        let answer = if is_request && is_busy {
            None
        } else {
            self.link.turns[self.lane.answer() as usize].note_heard()
        };
        if is_request && let Some(slot) = answer {
            cache::prefetch_to_write(slot);
        }
        for count in 0..BATCH {
            let Some(Entry { label, payload }) = self.ring.peek() else { return Ok(count) };
            let (record, slots) = (Record::from_label(label), self.ring.slots());
            let slot = slots.source(payload, INLINE).ok_or(Malformed)?;
            let message = match slot.get(0..record.len) {
                Some(bytes) if record.form == 0 => Some(bytes),
                _ => {
                    // The sender looks at the credit to get its buffers back.
                    cache::prefetch_to_write(self.ring.credit().address(0));
                    if answer.is_none()
                        && let Some(later) = self.ring.peek_ahead(READ_AHEAD)
                    {
                        self.long.foresee(
                            later.label,
                            slots.source(later.payload, INLINE).ok_or(Malformed)?,
                        );
                    }
                    self.long.read(label, slot)?
                }
            };
            if let Some(bytes) = message {
                deliver(Message { from: self.from, tag: record.tag, bytes });
            }
            self.ring.release();
            if let Some(slot) = answer {
                if !is_request {
                    cache::prefetch_to_write(slot);
                }
                return Ok(count + 1);
            }
        }
        Ok(BATCH)
    }
}

/// What it takes to read messages that do not fit a slot.
struct Long {
    /// The peer's bulk buffers.
    pool: Region,
    /// The parts so far of a message that comes in several.
    parts: Vec<u8>,
    is_whole: bool,
}

impl Long {
    #[inline(always)]
    fn bytes<'a>(pool: &'a Region, label: u64, mut slot: Source<'a>) -> Option<Source<'a>> {
        let Record { form, len, .. } = Record::from_label(label);
        match form & BULK {
            0 => slot.get(0..len),
            _ => pool.source(slot.take::<u64>()?.try_into().ok()?, len),
        }
    }

    /// Starts to fetch a later message of a stream, which the processor cannot find by itself.
    #[inline(never)]
    fn foresee(&self, label: u64, slot: Source<'_>) {
        if let Some(bytes) = Self::bytes(&self.pool, label, slot) {
            cache::for_lines(bytes.slice(0..bytes.len().min(FORESEEN)), cache::prefetch);
        }
    }

    /// The message that this record completes, if any.
    #[inline(never)]
    fn read<'a>(
        &'a mut self,
        label: u64,
        slot: Source<'a>,
    ) -> Result<Option<Source<'a>>, Malformed> {
        let Record { form, len, .. } = Record::from_label(label);
        let bytes = Self::bytes(&self.pool, label, slot).ok_or(Malformed)?;
        match form & !BULK {
            0 => {
                cache::for_lines(bytes.slice(0..len.min(FETCHED_AT_ONCE)), cache::prefetch);
                Ok(Some(bytes))
            }
            part @ (PART | LAST_PART) => {
                if std::mem::replace(&mut self.is_whole, part == LAST_PART) {
                    self.parts.clear();
                }
                if self.parts.len() + len > MAX_MESSAGE {
                    return Err(Malformed);
                }
                bytes.append_to(&mut self.parts);
                Ok(self.is_whole.then(|| self.parts.as_slice().into()))
            }
            _ => Err(Malformed),
        }
    }
}
