//! What two PMLs send each other. A change here needs a new version of the segments' layout.

use shm::{INLINE, RtsTable};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::matching::Envelope;

/// The most data that travels in one cache line with its envelope.
pub const SHORT: usize = INLINE - size_of::<Envelope>();

/// An [`Envelope`], and all of the data.
pub const EAGER: u8 = 0;
/// A [`First`], and the first piece of an eager message.
pub const FIRST: u8 = 1;
/// Its next piece. No other message starts in between.
pub const NEXT: u8 = 2;
/// An [`Rts`], and all of the data or none.
pub const RTS: u8 = 3;
/// An [`Rts`] whose send has been cancelled, or that its sender asks to cancel because it has no word.
pub const CANCEL: u8 = 4;
/// A [`Cts`].
pub const CTS: u8 = 5;
/// The receiver's key for a transfer that it has cleared, as a `u64`, and the next piece.
pub const DATA: u8 = 6;
/// The sender's key for an offer that the receiver is done with, as a `u64`.
pub const FIN: u8 = 7;
/// An [`Rts`] of an eager message that lies in its sender's arena. The receiver copies it at once, or ignores it.
pub const ZERO_COPY: u8 = 8;
/// The sender's key for an offer without a word, which the receiver has dropped as asked, as a `u64`.
pub const CANCEL_ACK: u8 = 9;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct First {
    pub envelope: Envelope,
    pub len: usize,
}

/// The start of a rendezvous.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Rts {
    pub envelope: Envelope,
    pub len: usize,
    /// Where the data lies at the sender, or 0 if that is not in one piece.
    pub address: u64,
    /// The sender's key for the send.
    pub key: usize,
    pub serial: Serial,
}

/// Names an offer that may be withdrawn: a number that counts up, above the index of the offer's word in its sender's
/// table of [`RtsTable`]. Where all words are in use, the index is past the table.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes)]
#[repr(transparent)]
pub struct Serial(u64);

impl Serial {
    /// That of a send that cannot be cancelled.
    pub const NONE: Self = Self(0);
    const INDEXES: u64 = 2 * RtsTable::LEN as u64;

    /// The serial after this one, with a word if there is one.
    pub fn next(self, word: Option<usize>) -> Self {
        Self((self.0 / Self::INDEXES + 1) * Self::INDEXES + word.unwrap_or(RtsTable::LEN) as u64)
    }

    pub fn word(self) -> Option<usize> {
        Some((self.0 % Self::INDEXES) as usize)
            .filter(|word| self != Self::NONE && *word < RtsTable::LEN)
    }

    /// Whether this call is the one that settles the offer, as accepted or as withdrawn. `None` if it has no word.
    pub fn decide(self, rts_table: &RtsTable) -> Option<bool> {
        self.word().map(|word| rts_table.decide(word, self.0))
    }

    /// Whether its word says that it has been settled.
    pub fn is_decided(self, rts_table: &RtsTable) -> bool {
        self.word().is_some_and(|word| !rts_table.is_open(word, self.0))
    }
}

/// Asks the sender to pack the first `len` bytes of what it has offered.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Cts {
    pub senders_key: usize,
    pub receivers_key: usize,
    pub len: usize,
}

/// A message that has no data and is not matched.
#[derive(Clone, Copy)]
pub enum ControlMessage {
    Cancel(Rts),
    Cts(Cts),
    Fin(usize),
    CancelAck(usize),
}

impl ControlMessage {
    pub fn encode(&self) -> (u8, &[u8]) {
        match self {
            Self::Cancel(rts) => (CANCEL, rts.as_bytes()),
            Self::Cts(cts) => (CTS, cts.as_bytes()),
            Self::Fin(key) => (FIN, key.as_bytes()),
            Self::CancelAck(key) => (CANCEL_ACK, key.as_bytes()),
        }
    }
}
