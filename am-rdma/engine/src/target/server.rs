//! The state of a target, with its backlog of jobs for each origin, and the sending of replies.

use std::ops::Range;

use policy::Chunks;
use shm::{Backlogs, DmaTransfer, PeerId, Refusal, Run, Share, Source, Window};
use zerocopy::IntoBytes;

use crate::channel::Outlet;
use crate::fault::Fault;
use crate::place::Key;
use crate::wire::{Reply, ShareRequest, Span, Ticket, reply};

/// A get, or a part of one, whose data the target still has to send.
pub struct Get {
    pub span: Span,
    /// The offsets in `span` of the bytes that have not been sent yet.
    pub rest: Range<usize>,
    /// The kind of reply that carries the data: `DATA` or `NEXT`.
    pub reply: u8,
    /// Whether these are the operation's last bytes, so that `Host::finished` is due after them.
    pub is_last: bool,
}

/// Work that a target still has to do for one origin. Origins limit how many operations and parts they have under way,
/// which also limits the number of jobs.
pub enum Job {
    /// Send a reply of this kind, which has no data.
    Reply(u8, Reply),
    /// Send a `NEXT` reply with the bytes that an atomic fetched or a handler returned.
    Output(Reply, Vec<u8>),
    /// Send the data of a get, chunk by chunk.
    Get(Get),
    /// Send a `COPIED` reply once this DMA transfer has finished.
    Dma(Reply, DmaTransfer),
    /// Claim and send chunks of a shared get until none is left. `Get::rest` is the chunk that is claimed but unsent.
    Stream(Get, Share),
    /// Claim chunks of a shared transfer, and move them by single copy, until none is left.
    Copy { head: ShareRequest, share: Share, is_put: bool },
}

/// The outcome of one step of a job.
pub enum Step {
    /// The job is done, and leaves the backlog.
    Finished,
    /// The job has sent a chunk, and has more to do.
    Advanced,
    /// The job has dealt with a claimed chunk, and a reply with this kind and value must go before anything else.
    Settled(u8, u64),
}

/// A private copy of an atomic's request that could not be served because its lock was held.
pub struct Postponed {
    pub from: PeerId,
    pub key: Key,
    pub tag: u8,
    pub bytes: Vec<u8>,
}

/// All of a target but its inlet, so that a poll of the inlet can borrow the rest to serve requests.
pub struct Server<O, H> {
    pub outlet: O,
    pub host: H,
    pub chunks: Chunks,
    pub jobs: Backlogs<Job>,
    /// How many chunks one origin is sent between two polls. See [`policy::tuning::chunks_per_poll`].
    pub chunks_per_poll: usize,
    /// Whether the outlet still held replies after its last flush.
    pub flushing: bool,
    pub postponed: Vec<Postponed>,
    /// The windows that this target has registered for its origins' DMA, until each sends `DMA_UNREGISTER`.
    pub windows: Vec<(PeerId, Ticket, Window)>,
    /// A reused buffer for the bytes that the current request has fetched, or that its handler has returned.
    pub output: Vec<u8>,
    /// A reused buffer for the runs of the part that is being served.
    pub runs: Vec<Run>,
}

impl<O: Outlet, H> Server<O, H> {
    /// Appends `job` to the backlog for `to`.
    #[inline(never)]
    pub fn defer(&mut self, to: PeerId, job: Job) {
        self.jobs.push_back(to, job);
    }

    /// Replies `DONE` or `FAILED`, or leaves that reply in the backlog if the channel is full.
    #[inline(always)]
    pub fn answer(&mut self, to: PeerId, ticket: Ticket, outcome: Result<u64, Fault>) {
        let (kind, value) =
            outcome.map_or_else(|fault| (reply::FAILED, fault as u64), |old| (reply::DONE, old));
        let reply = Reply { ticket, value };
        if self.send_reply(to, kind, reply).is_err() {
            self.defer(to, Job::Reply(kind, reply));
        }
    }

    /// Sends `self.output` as a `NEXT` reply, or the fault as `FAILED`. It never overtakes the backlog, since the
    /// origin stores `NEXT` replies in the order of their arrival.
    pub fn answer_in_turn(&mut self, to: PeerId, ticket: Ticket, outcome: Result<(), Fault>) {
        let reply = Reply { ticket, value: outcome.err().map_or(0, |fault| fault as u64) };
        if outcome.is_err() {
            return self.defer(to, Job::Reply(reply::FAILED, reply));
        }
        let output = self.output.as_slice().into();
        if self.jobs.has_waiting(to)
            || self.outlet.try_send(to, reply::NEXT, reply.as_bytes(), output).is_err()
        {
            self.defer(to, Job::Output(reply, self.output.clone()));
        }
    }

    #[inline(always)]
    pub fn send_reply(&mut self, to: PeerId, kind: u8, reply: Reply) -> Result<Step, Refusal> {
        self.outlet.try_send(to, kind, reply.as_bytes(), Source::EMPTY).map(|()| Step::Finished)
    }
}
