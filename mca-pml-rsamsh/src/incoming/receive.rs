//! A receive, in each state between its posting and its completion.

use shm::{PeerId, Sink};

use crate::matching::Envelope;
use crate::open_mpi::{Pending, Twin, Unpacker};

pub struct Receive {
    pub unpacker: Unpacker,
    pub request: Pending,
    /// The rank that it names.
    pub source: i32,
    pub twin: Option<Twin>,
}

/// An eager message of which `left` bytes have yet to come. Until it has a receive, they are copied. It joins
/// the unexpected queue only once it is whole, which keeps its place, as its sender starts no other before.
pub struct PartialMessage {
    pub envelope: Envelope,
    pub remaining: usize,
    pub copy: Vec<u8>,
    pub receive: Option<Receive>,
}

/// A receive that has matched an offer.
pub struct Rendezvous {
    pub receive: Receive,
    pub from: PeerId,
    pub senders_key: usize,
    /// What the sender has yet to pack.
    pub remaining: usize,
}

/// A get to start. Its end is to be told to [`Incoming::note_fetched`].
pub struct Fetch {
    pub from: PeerId,
    pub address: u64,
    pub sink: Sink<'static>,
    pub key: usize,
}
