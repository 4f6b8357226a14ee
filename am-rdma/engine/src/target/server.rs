//! A target's books: the backlog of work for each origin, and how a reply is sent or joins that.

use std::ops::Range;

use policy::Chunks;
use shm::{Backlogs, DmaTransfer, PeerId, Refusal, Run, Share, Source, Window};
use zerocopy::IntoBytes;

use super::locking::Postponed;
use crate::channel::Outlet;
use crate::fault::Fault;
use crate::wire::{Offer, Reply, Span, Ticket, reply};

/// Bytes to send back.
pub struct Get {
    pub span: Span,
    pub rest: Range<usize>,
    /// The kind of reply that carries them.
    pub reply: u8,
    /// The operation is finished with them.
    pub is_last: bool,
}

/// What a target still has to do for one origin. Origins bound how many operations and parts they have under
/// way, and so the number of these.
pub enum Job {
    Reply(u8, Reply),
    /// Send what an atomic fetched or a handler replied.
    Output(Reply, Vec<u8>),
    Get(Get),
    /// Send this `COPIED` once the transfer has finished.
    Dma(Reply, DmaTransfer),
    /// Claim and send chunks of a get for as long as there are any. Its rest is claimed and unsent.
    Stream(Get, Share),
    /// Claim and copy chunks for as long as there are any.
    Copy {
        offer: Offer,
        share: Share,
        is_put: bool,
    },
}

/// The outcome of one step of a job.
pub enum Step {
    Finished,
    /// There is more to do.
    Advanced,
    /// A chunk was claimed, and this reply must go before anything else.
    Settled(u8, u64),
}

pub struct Server<O, H> {
    pub outlet: O,
    pub host: H,
    pub chunks: Chunks,
    pub jobs: Backlogs<Job>,
    /// See [`policy::tuning::chunks_per_poll`].
    pub chunks_per_poll: usize,
    pub flushing: bool,
    pub postponed: Vec<Postponed>,
    /// Bytes that origins are copying by DMA.
    pub loans: Vec<(PeerId, Ticket, Window)>,
    /// What an atomic has just fetched, or a handler has just replied.
    pub output: Vec<u8>,
    /// Those of the part that is being served.
    pub runs: Vec<Run>,
}

impl<O: Outlet, H> Server<O, H> {
    #[inline(never)]
    pub fn defer(&mut self, to: PeerId, job: Job) {
        self.jobs.push_back(to, job);
    }

    #[inline(always)]
    pub fn answer(&mut self, to: PeerId, ticket: Ticket, outcome: Result<u64, Fault>) {
        let (kind, value) =
            outcome.map_or_else(|fault| (reply::FAILED, fault as u64), |old| (reply::DONE, old));
        let reply = Reply { ticket, value };
        if self.send_reply(to, kind, reply).is_err() {
            self.defer(to, Job::Reply(kind, reply));
        }
    }

    /// Sends `self.output`, or the fault, but not ahead of anything in the backlog.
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
