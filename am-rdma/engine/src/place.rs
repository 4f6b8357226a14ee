//! Where in a peer an operation works, and with what right.

/// Names a region at its endpoint. It is 64 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The key that [`Self::to_bits`] turned into this number.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The form in which to send it to a peer.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }
}

/// What peers may do to a region. An atomic that changes values and fetches them needs both rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Learn its values.
    Read = 1,
    /// Change them.
    Write = 2,
    /// Both.
    ReadWrite = 3,
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The region.
    pub key: Key,
    /// The address, as that region understands it.
    pub address: u64,
}

/// The bytes from the first to the last that an operation names. Every part of the operation is
/// checked against all of them, so that one that is out of bounds changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Where they start.
    pub start: Location,
    /// How many they are.
    pub len: usize,
}
