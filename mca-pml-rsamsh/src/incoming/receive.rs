//! A receive, in each state between its posting and its completion.

use policy::Flow;
use shm::{Lease, PeerId, Sink};

use crate::matching::Envelope;
use crate::open_mpi::{Pending, Unpacker};
use crate::remote::Ticket;

/// A receive that has been started and has not completed.
pub struct Receive {
    pub unpacker: Unpacker,
    pub request: Pending,
    /// The source rank that the program gave, which may be `MPI_ANY_SOURCE`.
    pub source: i32,
    /// Its entry among the held receives, if it is from any source and the inner PML carries some of those.
    pub ticket: Option<Ticket>,
}

/// An eager message of which `remaining` bytes have yet to come. Its pieces go into `copy` until it has a `receive`.
///
/// It joins the unexpected queue only once it is whole. That keeps MPI's order, since its sender starts no other
/// message before then.
pub struct PartialMessage {
    pub envelope: Envelope,
    pub remaining: usize,
    pub copy: Vec<u8>,
    pub receive: Option<Receive>,
}

/// A receive that has matched an RTS, and waits for a get or for `DATA` records.
pub struct Rendezvous {
    pub receive: Receive,
    pub from: PeerId,
    pub senders_key: usize,
    /// How many bytes have yet to come in `DATA` records. It is 0 if a get fetches the data.
    pub remaining: usize,
    /// The bytes to receive, and `Outgoing::bytes_ended` at the match.
    pub len: usize,
    pub sent_before: usize,
    /// Lets the service thread move the buffer to huge pages while the get is under way.
    pub lease: Option<Lease>,
}

/// A get that is to read a rendezvous's data from `address` in the process `from`. When it ends, `key` must be passed
/// to `Incoming::note_fetched`.
pub struct Fetch {
    pub from: PeerId,
    pub address: u64,
    pub sink: Sink<'static>,
    pub key: usize,
    pub flow: Flow,
}
