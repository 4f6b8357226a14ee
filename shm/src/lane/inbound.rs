//! The ring from one peer, and the checks on what it holds.

use super::record::Record;
use super::{INLINE, Lane, MAX_MESSAGE, Message};
use crate::os::cache;
use crate::os::region::Region;
use crate::sync::doorbell::Watch;
use crate::sync::ring::{Consumer, Entry};
use crate::{Link, PeerId, Source};

/// The most records that one visit reads, so that a busy sender neither starves the others nor
/// piles up messages that nobody has asked for yet.
const BATCH: usize = 32;

/// How many slots ahead the reader fetches.
const READ_AHEAD: u64 = 4;
/// How much of a bulk message is fetched at once, while its header is still being looked at.
const FETCHED_AT_ONCE: usize = 1024;

/// A record that no sender writes.
pub struct Malformed;

pub struct Inbound {
    ring: Consumer<Region>,
    pub from: PeerId,
    pub watch: Watch<Region>,
    /// The peer's bulk buffers.
    pool: Region,
    /// The parts so far of a message that comes in several.
    parts: Vec<u8>,
}

impl Inbound {
    pub fn new(from: PeerId, lane: Lane, link: &Link) -> Self {
        Self {
            ring: link.inbox.consumer(lane, &link.remote.outbox),
            from,
            watch: link.remote.outbox.watch(lane),
            pool: link.remote.home.pool(lane),
            parts: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        self.ring.peek().is_some()
    }

    /// Delivers a batch of messages, and returns how many records that took.
    #[inline(always)]
    pub fn drain(&mut self, deliver: &mut impl FnMut(Message<'_>)) -> Result<usize, Malformed> {
        let mut count = 0;
        while count < BATCH
            && let Some(entry) = self.ring.peek()
        {
            let (record, mut bytes) = decode(&self.ring, &self.pool, entry).ok_or(Malformed)?;
            if record.bulk {
                let soon = if record.preview { bytes.len() } else { bytes.len().min(FETCHED_AT_ONCE) };
                cache::for_lines(bytes.slice(0..soon), cache::prefetch);
                // The sender looks at the credit to get its buffers back.
                cache::prefetch_to_write(self.ring.credit().address(0));
            }
            cache::prefetch(self.ring.slots().address(self.ring.slot_ahead(READ_AHEAD)));
            if !record.preview {
                if record.more || !self.parts.is_empty() {
                    bytes = append(&mut self.parts, bytes)?;
                }
                if !record.more {
                    deliver(Message { from: self.from, tag: record.tag, bytes });
                    self.parts.clear();
                }
            }
            self.ring.release();
            count += 1;
        }
        Ok(count)
    }
}

#[inline(always)]
fn decode<'a>(
    ring: &'a Consumer<Region>,
    pool: &'a Region,
    entry: Entry,
) -> Option<(Record, Source<'a>)> {
    let record = Record::from_label(entry.label);
    let mut slot = ring.slots().source(entry.payload, INLINE)?;
    let bytes = if record.bulk {
        pool.source(usize::try_from(slot.take::<u64>()?).ok()?, record.len)?
    } else {
        slot.get(0..record.len)?
    };
    Some((record, bytes))
}

#[cold]
fn append<'a>(parts: &'a mut Vec<u8>, part: Source<'_>) -> Result<Source<'a>, Malformed> {
    if parts.len() + part.len() > MAX_MESSAGE {
        return Err(Malformed);
    }
    part.append_to(parts);
    Ok(parts.as_slice().into())
}
