//! The types that say which of a peer's bytes an operation names, and what it may do to them.

/// Names a registered region at its endpoint. The `am-rdma` library makes each key from 64 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// Rebuilds a key from the number that [`Self::to_bits`] gave.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The key as a number, which the program can send to a peer.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }
}

/// What peers may do to a region. An atomic that changes values and fetches them needs both rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Peers may read the region.
    Read = 1,
    /// Peers may change the region.
    Write = 2,
    /// Peers may both read and change the region.
    ReadWrite = 3,
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The key of the region.
    pub key: Key,
    /// An offset in the region or a virtual address, depending on how the region was registered.
    pub address: u64,
}

/// The range from the first to the last byte that an operation names. The target checks the whole range for every part
/// of the operation, so an operation that is out of bounds changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The location of the first byte.
    pub start: Location,
    /// The length in bytes, including any gaps.
    pub len: usize,
}
