//! Migratory buffers, which pass back and forth between the two processes of a link. Whoever has read one keeps it, and
//! writes its own next data for that peer into it.
//!
//! A buffer of the writer's own lies in its last reader's cache, so every line crosses between the cores twice: once to
//! be written and once to be read. A buffer that was just read is in the writer's cache already. Between distant cores,
//! that saves a quarter of the time of an exchange.
//!
//! Nobody ever waits for such a buffer. A writer that holds none, as in a one-way stream, uses one of its own.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Once, OnceLock};

use config::{Counter, Counts};
use policy::tuning::{MIGRATORY_BUFFERS, MIGRATORY_LINKS, STEP_MAX};

use crate::memory::Memory;
use crate::os::region::Words;
use crate::{Arena, ArenaView, LINE, MAX_MESSAGE, Place, Region, Sink, Source, User};

/// The length of a buffer: a collective's longest step. That also holds any message.
const BUFFER: usize = STEP_MAX;
/// Each side of a link allocates one block of buffers, and gives them all to the other side.
const BLOCK: usize = MIGRATORY_BUFFERS * BUFFER;
/// A side's offer is 0 at first, this once it has sent enough to want buffers, and at last the address of its block.
const WANTS: u64 = 1;

static_assertions::const_assert!(2 * MIGRATORY_BUFFERS <= u32::BITS as usize);
static_assertions::const_assert!(BUFFER >= MAX_MESSAGE + LINE);

/// A node's source of blocks. It never takes one back, since a peer that was disconnected may still write to it.
pub(crate) struct Supply {
    pub arena: Arc<Arena>,
    pub counts: &'static Counts,
    pub given: AtomicUsize,
}

impl Supply {
    fn take(&self) -> Option<Region> {
        (self.given.fetch_add(1, Relaxed) < MIGRATORY_LINKS).then_some(())?;
        self.arena.allocate(User::Transport, BLOCK, LINE).ok()
    }
}

/// One side's view of a link's migratory buffers. Any thread may use it.
///
/// Both sides name a byte in the buffers by its *position*: its offset in the leader's block and the follower's, taken
/// as one range.
pub struct Migratory {
    /// A bit for each buffer that this side holds.
    held: AtomicU32,
    /// The leader's block and the follower's, once they are mapped here.
    blocks: [OnceLock<Region>; 2],
    /// The index in `blocks` of this side's block.
    own: usize,
    /// The bytes that this side has sent without holding a buffer. Threads may lose each other's additions.
    missed: AtomicUsize,
    has_asked: Once,
    has_offered: Once,
    /// This side's offer, in the peer's inbox, and the peer's.
    offers: [Words; 2],
    supply: Arc<Supply>,
}

/// A migratory buffer that this side has taken to write. The peer holds it once it has been told the position.
pub struct Migrant<'a> {
    pub position: usize,
    pub bytes: Sink<'a>,
}

impl Migratory {
    pub(crate) fn new(supply: Arc<Supply>, is_leader: bool, offers: [Words; 2]) -> Self {
        let (held, blocks, missed) = Default::default();
        let (own, has_asked, has_offered) = (usize::from(!is_leader), Once::new(), Once::new());
        Self { held, blocks, own, missed, has_asked, has_offered, offers, supply }
    }

    /// Takes a buffer for `len` bytes that start `padding` bytes after a cache line. It is always the first that this
    /// side holds, so a pair touches only as many as it has under way.
    #[inline(never)]
    pub(crate) fn take(&self, view: &ArenaView, padding: usize, len: usize) -> Option<Migrant<'_>> {
        (padding + len <= BUFFER).then_some(())?;
        let without_first = |held: u32| held.checked_sub(1).map(|below| held & below);
        let Ok(held) = self.held.fetch_update(Acquire, Relaxed, without_first) else {
            self.note_miss(view, len);
            return None;
        };
        self.supply.counts.add(Counter::MigratorySends, 1);
        let position = held.trailing_zeros() as usize * BUFFER + padding;
        Some(Migrant { position, bytes: self.sink(position, len) })
    }

    /// The `len` bytes at `position` in a buffer that this side has taken.
    #[inline]
    pub(crate) fn sink(&self, position: usize, len: usize) -> Sink<'_> {
        let block = self.blocks[position / BLOCK].get().expect("a held buffer is not mapped");
        block.sink(position % BLOCK, len)
    }

    /// The `len` bytes that the peer has written at `position`, or `None` if they do not lie within one buffer.
    #[inline]
    pub fn source(&self, position: usize, len: usize) -> Option<Source<'_>> {
        let block = self.blocks.get(position / BLOCK)?.get()?;
        block.source(position % BLOCK, len).filter(|_| position % BUFFER + len <= BUFFER)
    }

    /// Makes this side the holder of the buffer at `position`, which it has finished reading, or has taken in vain.
    #[inline]
    pub fn keep(&self, position: usize) {
        if self.source(position, 0).is_some() {
            self.held.fetch_or(1 << (position / BUFFER), Release);
        }
    }

    /// Takes the next step towards having buffers. A pair gets them only after each side has sent as much as a block
    /// holds, so that memory follows traffic.
    #[inline(never)]
    fn note_miss(&self, view: &ArenaView, len: usize) {
        let ([own_offer, their_offer], theirs) = (&self.offers, 1 - self.own);
        let missed = self.missed.load(Relaxed);
        if missed < BLOCK {
            return self.missed.store(missed + len, Relaxed);
        }
        self.has_asked.call_once(|| own_offer.store(0, WANTS, Relaxed));
        let offer = their_offer.load(0, Acquire);
        if offer == 0 || self.blocks[theirs].get().is_some() {
            return;
        }
        self.has_offered.call_once(|| {
            if let Some(block) = self.supply.take() {
                let block = self.blocks[self.own].get_or_init(|| block);
                own_offer.store(0, block.address(0).expose_provenance() as u64, Release);
            }
        });
        if offer != WANTS
            && let Place::Mapped(segment, offset) = view.find(offer, BLOCK)
            && self.blocks[theirs].set(segment.part(offset, BLOCK)).is_ok()
        {
            let all = (1 << MIGRATORY_BUFFERS) - 1;
            self.held.fetch_or(all << (theirs * MIGRATORY_BUFFERS), Release);
        }
    }
}
