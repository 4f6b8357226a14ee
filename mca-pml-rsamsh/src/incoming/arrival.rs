//! A message that waits for its receive.

use policy::tuning;
use shm::{Sink, Source};

use crate::wire::{Offer, SHORT, Serial};

/// What the queue itself takes for a message.
const OVERHEAD: usize = 160;

/// A private copy of its data.
pub enum Data {
    Short(u8, [u8; SHORT]),
    Long(Vec<u8>),
}

impl Data {
    #[inline(always)]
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
    pub offer: Option<Offer>,
}

impl Arrival {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.offer.map_or(self.data.as_source().len(), |offer| offer.len)
    }

    /// That of its offer, if its sender may yet withdraw it.
    #[inline(always)]
    pub fn serial(&self) -> Option<Serial> {
        self.offer.map(|offer| offer.serial).filter(|serial| *serial != Serial::NONE)
    }

    /// How much memory it takes.
    #[inline(always)]
    pub fn cost(&self) -> isize {
        (OVERHEAD + if let Data::Long(bytes) = &self.data { bytes.capacity() } else { 0 }) as isize
    }
}

/// Where copies get their memory.
#[derive(Default)]
pub struct Store(Vec<Vec<u8>>);

impl Store {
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
