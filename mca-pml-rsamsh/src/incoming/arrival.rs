//! An entry of the unexpected queue, and the memory for the copy of its data.

use policy::tuning;
use shm::{Sink, Source};

use crate::matching::Envelope;
use crate::wire::{Rts, SHORT, Serial};

/// About how many bytes an entry of the unexpected queue takes apart from its data. It counts against `eager_budget`,
/// so that empty messages are bounded too.
const OVERHEAD: usize = 160;

/// The receiver's copy of an unexpected message's data. A one-slot message is kept inline, and needs no allocation.
pub enum Data {
    Short(u8, [u8; SHORT]),
    Long(Vec<u8>),
}

impl Data {
    pub fn as_source(&self) -> Source<'_> {
        match self {
            Self::Short(len, bytes) => bytes[..usize::from(*len)].into(),
            Self::Long(bytes) => bytes.as_slice().into(),
        }
    }
}

/// A message that came before its receive was posted.
pub struct Arrival {
    pub data: Data,
    /// The RTS, if the message is a rendezvous. `data` is then empty unless the RTS carried it.
    pub rts: Option<Rts>,
}

impl Arrival {
    /// The length of the whole message in bytes, whether or not its data has come.
    pub fn len(&self) -> usize {
        self.rts.map_or(self.data.as_source().len(), |rts| rts.len)
    }

    /// The serial of the message's RTS, if the sender may still cancel it.
    pub fn serial(&self) -> Option<Serial> {
        self.rts.map(|rts| rts.serial).filter(|serial| *serial != Serial::NONE)
    }

    /// How many bytes the message counts against `eager_budget`.
    pub fn cost(&self) -> isize {
        (OVERHEAD + if let Data::Long(bytes) = &self.data { bytes.capacity() } else { 0 }) as isize
    }
}

/// A message that a receive or a matched probe has taken out of the unexpected queue.
pub struct Found {
    pub envelope: Envelope,
    pub arrival: Arrival,
}

/// Keeps a few long buffers of unexpected messages for reuse, since the allocator may return them to the kernel and
/// fault them in again.
#[derive(Default)]
pub struct BufferCache(Vec<Vec<u8>>);

impl BufferCache {
    /// An empty buffer with room for `len` bytes. A cached buffer is used only if it is less than twice as long.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let suits = |spare: &Vec<u8>| (len..2 * len).contains(&spare.capacity());
        let at =
            (len >= tuning::RECYCLED_BUFFER_MIN).then(|| self.0.iter().rposition(suits)).flatten();
        at.map_or_else(|| Vec::with_capacity(len), |at| self.0.remove(at))
    }

    /// Copies `bytes` out of the ring, so that the sender can reuse their slot or bulk buffer.
    #[inline(always)]
    pub fn copy(&mut self, bytes: Source<'_>) -> Data {
        if bytes.len() <= SHORT {
            let mut copy = [0; SHORT];
            Sink::from(&mut copy[..]).put(bytes);
            return Data::Short(bytes.len() as u8, copy);
        }
        let mut copy = self.take(bytes.len());
        bytes.append_to(&mut copy);
        Data::Long(copy)
    }

    /// Caches the buffer of `data` if it is long, and drops the oldest cached buffer if the cache is full.
    #[inline(always)]
    pub fn recycle(&mut self, data: Data) {
        if let Data::Long(mut bytes) = data
            && bytes.capacity() >= tuning::RECYCLED_BUFFER_MIN
        {
            if self.0.len() == tuning::RECYCLED_BUFFERS {
                self.0.remove(0);
            }
            bytes.clear();
            self.0.push(bytes);
        }
    }
}
