//! How a transfer that goes as messages is cut up and stored.

use std::sync::LazyLock;

use config::{MAX_PAYLOAD, Settings};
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

/// Which way data goes between a writer and its reader.
#[derive(Clone, Copy)]
pub enum Flow {
    /// The reader waits for it.
    OneWay,
    /// The reader is writing too, so small chunks would overlap nothing.
    Exchange,
}

impl Flow {
    /// That of a writer which has about as much to read, or has not.
    #[inline(always)]
    pub fn new(is_exchange: bool) -> Self {
        if is_exchange { Self::Exchange } else { Self::OneWay }
    }
}

/// The sizes of chunks.
#[derive(Clone, Copy)]
pub struct Chunks {
    largest: usize,
    uncached_min: usize,
}

impl Chunks {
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
        self.size_for(len, Flow::OneWay)
    }

    /// The same where the flow is known.
    #[inline(always)]
    pub fn size_for(self, len: usize, flow: Flow) -> usize {
        Self::common_size(len, flow).min(self.largest)
    }

    /// The same whatever the settings, for pieces that all ranks must cut alike. It is at most [`MAX_PAYLOAD`].
    #[inline(always)]
    pub fn common_size(len: usize, flow: Flow) -> usize {
        match flow {
            Flow::OneWay => {
                (len / CHUNKS_PER_TRANSFER).next_multiple_of(PAGE).clamp(SMALLEST, MAX_PAYLOAD)
            }
            Flow::Exchange => MAX_PAYLOAD,
        }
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
