//! A message that waits for its receive.

use policy::tuning;
use shm::{Sink, Source};

use crate::matching::Envelope;
use crate::wire::{Rts, SHORT, Serial};

/// What the queue itself takes for a message.
const OVERHEAD: usize = 160;

/// A private copy of its data.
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

pub struct Arrival {
    pub data: Data,
    /// Its sender waits for the match, and may still hold the data.
    pub rts: Option<Rts>,
}

impl Arrival {
    pub fn len(&self) -> usize {
        self.rts.map_or(self.data.as_source().len(), |rts| rts.len)
    }

    /// That of its offer, if its sender may yet withdraw it.
    pub fn serial(&self) -> Option<Serial> {
        self.rts.map(|rts| rts.serial).filter(|serial| *serial != Serial::NONE)
    }

    /// How much memory it takes.
    pub fn cost(&self) -> isize {
        (OVERHEAD + if let Data::Long(bytes) = &self.data { bytes.capacity() } else { 0 }) as isize
    }
}

/// A message that a receive or a matched probe has taken out of the unexpected queue.
pub struct Found {
    pub envelope: Envelope,
    pub arrival: Arrival,
}

/// Where copies get their memory.
#[derive(Default)]
pub struct BufferCache(Vec<Vec<u8>>);

impl BufferCache {
    /// Room for `len` bytes.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let suits = |spare: &Vec<u8>| (len..2 * len).contains(&spare.capacity());
        let at =
            (len >= tuning::RECYCLED_BUFFER_MIN).then(|| self.0.iter().rposition(suits)).flatten();
        at.map_or_else(|| Vec::with_capacity(len), |at| self.0.remove(at))
    }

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
