//! The records that two PMLs write into each other's rings. Each constant below is a record's tag, and its comment says
//! what the record holds. A change here needs a new version of the segments' layout.

use shm::{INLINE, RtsTable};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::matching::Envelope;

/// The most bytes of data that fit one slot, which is one cache line, together with their envelope.
pub const SHORT: usize = INLINE - size_of::<Envelope>();

/// A whole eager message: an [`Envelope`], then all of the data. An [introduction](crate::aliases::INTRODUCTION) is one
/// too, so that it stays in order with the messages.
pub const EAGER: u8 = 0;
/// The start of an eager message that goes in pieces: a [`First`], then the first piece.
pub const FIRST: u8 = 1;
/// The next piece of the message that [`FIRST`] began. It needs no header, since the sender starts no other message to
/// this peer in between.
pub const NEXT: u8 = 2;
/// A request to send, which starts a rendezvous: an [`Rts`], then either all of the data or none.
pub const RTS: u8 = 3;
/// The [`Rts`] of a cancelled send, so that the receiver can drop its copy. If the RTS has no word in the [`RtsTable`],
/// this only asks for the cancel, which [`CANCEL_ACK`] grants.
pub const CANCEL: u8 = 4;
/// A clear to send, which asks the sender to pack the data: a [`Cts`].
pub const CTS: u8 = 5;
/// A piece of the data that a CTS asked for: [`Cts::receivers_key`], then the piece.
pub const DATA: u8 = 6;
/// Tells the sender that the receiver is done with its buffer, which completes the send: [`Rts::key`].
pub const FIN: u8 = 7;
/// An [`Rts`] for an eager message that lies in its sender's arena. The receiver copies the data at once and answers
/// with [`FIN`], or ignores the record, and the sender then sends the message again as a plain eager one.
pub const ZERO_COPY: u8 = 8;
/// Confirms that the receiver has dropped an RTS without a word, as [`CANCEL`] asked: [`Rts::key`].
pub const CANCEL_ACK: u8 = 9;
/// Says whether the sender may send longer messages than `eager_limit` as eager ones: a byte that is 1 or 0.
pub const INVITATION: u8 = 10;

/// The header of a [`FIRST`] record.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct First {
    pub envelope: Envelope,
    /// The length of the whole message, in bytes.
    pub len: usize,
}

/// The header of an [`RTS`], [`CANCEL`] or [`ZERO_COPY`] record.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Rts {
    pub envelope: Envelope,
    /// The length of the whole message, in bytes.
    pub len: usize,
    /// The address of the data in the sender's process, or 0 if the data is not contiguous.
    pub address: u64,
    /// The index of the send in the sender's table of pending sends. The receiver quotes it in its answer.
    pub key: usize,
    pub serial: Serial,
}

/// Identifies an RTS that may be cancelled. The high bits count up, so no serial is used twice. The low bits are the
/// index of a word in the sender's [`RtsTable`], or [`RtsTable::LEN`] if all words were in use.
///
/// The receiver's match and the sender's cancel both try to raise that word to the serial, and only one can succeed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes)]
#[repr(transparent)]
pub struct Serial(u64);

impl Serial {
    /// The serial of a send that cannot be cancelled.
    pub const NONE: Self = Self(0);
    /// The modulus of the index part, which leaves room for the value that means "no word".
    const INDEXES: u64 = 2 * RtsTable::LEN as u64;

    /// The serial that follows `self`, for an RTS that has the given `word` of the table, or none.
    pub fn next(self, word: Option<usize>) -> Self {
        Self((self.0 / Self::INDEXES + 1) * Self::INDEXES + word.unwrap_or(RtsTable::LEN) as u64)
    }

    /// The index of this serial's word in the sender's table, if it has a word.
    pub fn word(self) -> Option<usize> {
        Some((self.0 % Self::INDEXES) as usize)
            .filter(|word| self != Self::NONE && *word < RtsTable::LEN)
    }

    /// Tries to settle the RTS: as matched if the receiver calls this, or as cancelled if the sender does. Returns
    /// whether the caller was first, or `None` if the RTS has no word.
    pub fn decide(self, rts_table: &RtsTable) -> Option<bool> {
        self.word().map(|word| rts_table.decide(word, self.0))
    }

    /// Whether either side has settled the RTS. An RTS without a word never counts as settled.
    pub fn is_decided(self, rts_table: &RtsTable) -> bool {
        self.word().is_some_and(|word| !rts_table.is_open(word, self.0))
    }
}

/// Asks the sender to pack the first `len` bytes of its message into [`DATA`] records. `len` is less than the message's
/// length if the receive truncates it.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Cts {
    pub senders_key: usize,
    pub receivers_key: usize,
    pub len: usize,
}

/// A record that has no data and takes no part in matching, and so may overtake sends.
#[derive(Clone, Copy)]
pub enum ControlMessage {
    Cancel(Rts),
    Cts(Cts),
    Fin(usize),
    CancelAck(usize),
    Invitation(bool),
}

impl ControlMessage {
    /// The record's tag and its bytes.
    pub fn encode(&self) -> (u8, &[u8]) {
        match self {
            Self::Cancel(rts) => (CANCEL, rts.as_bytes()),
            Self::Cts(cts) => (CTS, cts.as_bytes()),
            Self::Fin(key) => (FIN, key.as_bytes()),
            Self::CancelAck(key) => (CANCEL_ACK, key.as_bytes()),
            Self::Invitation(is_invited) => (INVITATION, is_invited.as_bytes()),
        }
    }
}
