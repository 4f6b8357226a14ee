//! How a transfer that goes as messages is cut up and stored.

use std::sync::LazyLock;

use config::Settings;
use shm::{Sink, Source};

/// Small chunks let the two sides overlap sooner, but each costs a fence and a hand-over.
const CHUNKS_PER_TRANSFER: usize = 4;
const SMALLEST: usize = 16 * 1024;
/// The lender of less loses more than it gains, if it then writes to lines that its reader has cached.
const SMALLEST_LENT: usize = 48 * 1024;
pub const PAGE: usize = 4096;

static CACHE: LazyLock<Option<usize>> = LazyLock::new(last_level_cache);

/// Its size in bytes. The C library would give the sum over all dies.
fn last_level_cache() -> Option<usize> {
    let size = |level| {
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{level}/size"))
    };
    let text = size(3).or_else(|_| size(2)).ok()?;
    text.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1024)
}

#[inline(always)]
fn unbounded_size(len: usize) -> usize {
    (len / CHUNKS_PER_TRANSFER).next_multiple_of(PAGE).max(SMALLEST)
}

/// The sizes of chunks.
#[derive(Clone, Copy)]
pub struct Chunks {
    largest: usize,
    uncached_min: usize,
}

impl Chunks {
    /// The most that is pushed at a time.
    pub const LARGEST_COMMON: usize = 32 * 1024;

    /// Those that the settings allow.
    pub fn new(settings: &Settings) -> Self {
        let uncached_min = match settings.uncached_min {
            0 => CACHE.map_or(usize::MAX, |cache| cache / 4),
            given => given,
        };
        Self { largest: settings.chunk_size, uncached_min }
    }

    /// How much of a transfer of `len` bytes goes in one message.
    #[inline(always)]
    pub fn size(self, len: usize) -> usize {
        unbounded_size(len).min(self.largest)
    }

    /// The same for data that is sent unasked, or packed as it goes. Its reader is waiting, and costs no request.
    #[inline(always)]
    pub fn pushed_size(self, len: usize) -> usize {
        Self::common_size(len).min(self.largest)
    }

    /// The same whatever the settings, for pieces that all ranks must cut alike. It is at most [`Self::LARGEST_COMMON`].
    #[inline(always)]
    pub fn common_size(len: usize) -> usize {
        unbounded_size(len).min(Self::LARGEST_COMMON)
    }

    /// Whether a message that its receiver could copy from where it lies is worth the wait for that.
    #[inline(always)]
    pub fn is_worth_lending(len: usize) -> bool {
        len >= SMALLEST_LENT
    }

    /// Stores a chunk of a transfer of `len` bytes.
    #[inline(always)]
    pub fn put(self, len: usize, mut sink: Sink<'_>, chunk: Source<'_>) {
        if len >= self.uncached_min { sink.put_uncached(chunk) } else { sink.put(chunk) }
    }
}
