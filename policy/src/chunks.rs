//! The sizes of the chunks in which a long transfer passes through shared memory.

use config::Settings;

use crate::tuning;

/// Chunks are multiples of the smallest page, so that no two chunks of an aligned buffer share one.
pub const PAGE: usize = 4096;

/// Whether the reader of a transfer has anything else to do meanwhile.
#[derive(Clone, Copy)]
pub enum Flow {
    /// The reader only waits, so small chunks let it start copying sooner.
    OneWay,
    /// The reader is writing too, so small chunks would overlap nothing.
    Exchange,
}

impl Flow {
    /// The flow of a collective's step, in which this rank either has data to read too, or has none.
    pub fn new(is_exchange: bool) -> Self {
        if is_exchange { Self::Exchange } else { Self::OneWay }
    }

    /// The flow of a message of `len` bytes, if this rank has so many `opposite` bytes to receive or send. Half as many
    /// or more suggest a halo exchange.
    pub fn between(len: usize, opposite: Option<usize>) -> Self {
        Self::new(opposite.is_some_and(|opposite| opposite >= len / 2))
    }
}

/// Cuts transfers into chunks, within the limits that the user has set.
#[derive(Clone, Copy)]
pub struct Chunks {
    largest: usize,
    uncached_min: usize,
}

impl Chunks {
    /// Takes the limits from the parameters `chunk_size` and `uncached_min`.
    pub fn new(settings: &Settings) -> Self {
        let uncached_min = match settings.uncached_min {
            0 => tuning::uncached_transfer_min(),
            given => given,
        };
        Self { largest: settings.chunk_size, uncached_min }
    }

    /// How many bytes of a one-way transfer of `len` bytes go in one message.
    pub fn size(self, len: usize) -> usize {
        self.size_for(len, Flow::OneWay)
    }

    /// How many bytes of a transfer of `len` bytes go in one message.
    pub fn size_for(self, len: usize, flow: Flow) -> usize {
        Self::common_size(len, flow).min(self.largest)
    }

    /// The chunk size for a collective, at most `STEP_MAX`. It ignores the parameters, since they may differ
    /// between ranks and all ranks must cut alike.
    pub fn common_size(len: usize, flow: Flow) -> usize {
        match flow {
            Flow::OneWay => (len / tuning::CHUNKS_PER_TRANSFER)
                .next_multiple_of(PAGE)
                .clamp(tuning::CHUNK_MIN, tuning::STEP_MAX),
            Flow::Exchange => tuning::STEP_MAX,
        }
    }

    /// The chunk for each of `ranks` in a step that goes as messages, whose copies take a few segments together.
    pub fn by_messages(ranks: usize) -> usize {
        (4 * tuning::SEGMENT / ranks).clamp(PAGE, tuning::MESSAGE_PIECE)
    }

    /// The bytes that one segment of a collective takes of the block of each of `ranks`.
    pub fn segment_share(ranks: usize) -> usize {
        (tuning::SEGMENT / ranks).max(tuning::SEGMENT_SHARE_MIN)
    }

    /// The largest chunk for `len` bytes that pass through `links` ranks in a row. With a chunk for each rank, filling
    /// the pipeline takes no longer than the data itself.
    pub fn for_chain(len: usize, links: usize) -> usize {
        (len / links).max(1).next_multiple_of(PAGE)
    }

    /// Whether the receiver of a transfer of `len` bytes stores it past the caches, which could not hold it anyway.
    pub fn is_uncached(self, len: usize) -> bool {
        len >= self.uncached_min
    }
}
