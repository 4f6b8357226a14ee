//! Serving requests.

mod jobs;

use std::collections::VecDeque;

use config::Settings;
use shm::{Message, PeerId, Refusal, Share, Source};
use zerocopy::TryFromBytes;

use crate::chunks::Chunks;
use crate::wire::{Offer, Part, Place, Reply, Span, Ticket, reply, request};
use crate::{Atomic, Error, Inlet, Malformed, Outlet, Regions, entry};
use jobs::{Job, Step};

/// Answers the requests of all peers.
pub struct Target<O, I, R> {
    inlet: I,
    server: Server<O, R>,
}

struct Server<O, R> {
    outlet: O,
    regions: R,
    chunks: Chunks,
    jobs: Vec<VecDeque<Job>>,
    /// The peers that have jobs.
    owed: Vec<PeerId>,
    flushing: bool,
}

impl<O: Outlet, I: Inlet, R: Regions> Target<O, I, R> {
    /// A target that reads `requests`, applies them to `regions`, and answers through `replies`.
    pub fn new(settings: &Settings, requests: I, replies: O, regions: R) -> Self {
        let (jobs, owed, flushing) = Default::default();
        let chunks = Chunks::new(settings);
        Self {
            inlet: requests,
            server: Server { outlet: replies, regions, chunks, jobs, owed, flushing },
        }
    }

    /// Serves what has arrived, and retries what could not be sent. Returns zero only if nothing
    /// happened.
    #[inline]
    pub fn progress(&mut self) -> usize {
        self.progress_if_free(true)
    }

    /// As [`Self::progress`], but joins in direct copies only if `is_free`. When two processes each have a
    /// transfer of their own to copy, swapping halves gains nothing and moves data between caches.
    #[inline]
    pub fn progress_if_free(&mut self, is_free: bool) -> usize {
        let (server, mut culprit) = (&mut self.server, None);
        let mut events = self.inlet.poll(
            #[inline(always)]
            |message| {
                if server.serve(message).is_err() {
                    culprit = Some(message.from);
                }
            },
        );
        if let Some(peer) = culprit {
            self.inlet.reject(peer, "a malformed one-sided request");
        }
        if !server.owed.is_empty() {
            events += server.work(is_free);
        }
        server.flushing = server.outlet.flush();
        if events == 0 {
            server.outlet.idle();
        }
        events
    }

    /// Whether nothing is owed to any origin.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.server.owed.is_empty() && !self.server.flushing
    }

    /// Where the requests come from.
    #[inline]
    pub fn inlet(&mut self) -> &mut I {
        &mut self.inlet
    }

    /// Drops what is owed to a peer that has gone.
    pub fn forget(&mut self, peer: PeerId) {
        *entry(&mut self.server.jobs, peer) = VecDeque::new();
        self.server.owed.retain(|owed| *owed != peer);
        self.server.outlet.forget(peer);
    }
}

impl<O: Outlet, R: Regions> Server<O, R> {
    #[inline(always)]
    fn serve(&mut self, Message { from, tag, mut bytes }: Message<'_>) -> Result<(), Malformed> {
        match tag {
            request::PUT => {
                let place: Place = bytes.take().ok_or(Malformed)?;
                let sink = self.regions.sink(place.remote(), bytes.len());
                let outcome = sink.map(|mut sink| sink.put(bytes));
                self.answer(from, place.ticket, outcome.map(|()| 0));
            }
            request::ATOMIC => {
                let place: Place = bytes.take().ok_or(Malformed)?;
                let raw: [u8; size_of::<Atomic>()] = bytes.take().ok_or(Malformed)?;
                let atomic = Atomic::try_read_from_bytes(&raw).map_err(|_| Malformed)?;
                let sink = self.regions.sink(place.remote(), atomic.width as usize);
                let outcome = sink.and_then(|sink| atomic.apply(sink));
                self.answer(from, place.ticket, outcome);
            }
            request::GET => {
                let span: Span = bytes.take().ok_or(Malformed)?;
                let mut rest = 0..span.len as usize;
                if !matches!(self.send_data(from, span, &mut rest), Ok(Step::Finished)) {
                    self.owe(from, Job::Get { span, rest });
                }
            }
            _ => return self.serve_large(Message { from, tag, bytes }),
        }
        Ok(())
    }

    #[inline(never)]
    fn serve_large(
        &mut self,
        Message { from, tag, mut bytes }: Message<'_>,
    ) -> Result<(), Malformed> {
        if tag == request::PUT_PART {
            let Part { whole, offset } = bytes.take().ok_or(Malformed)?;
            let outcome = match self.regions.sink(whole.place.remote(), whole.len as usize) {
                Ok(mut sink) => Ok(self.chunks.store(&mut sink, offset, bytes).ok_or(Malformed)?),
                Err(error) => Err(error),
            };
            if offset.wrapping_add(bytes.len() as u64) == whole.len {
                self.answer(from, whole.place.ticket, outcome.map(|()| 0));
            }
            return Ok(());
        }
        let offer = bytes.take().filter(|offer: &Offer| offer.chunk > 0).ok_or(Malformed)?;
        let share = Share::of_target(offer.start, offer.span.len as usize);
        let job = match tag {
            request::SHARE_STREAM => Job::Stream { span: offer.span, share, rest: 0..0 },
            request::SHARE_GET => Job::Copy { offer, share, is_put: false },
            request::SHARE_PUT => Job::Copy { offer, share, is_put: true },
            _ => return Err(Malformed),
        };
        self.owe(from, job);
        Ok(())
    }

    #[inline(always)]
    fn answer(&mut self, to: PeerId, ticket: Ticket, outcome: Result<u64, Error>) {
        let (kind, value) =
            outcome.map_or_else(|error| (reply::FAILED, error as u64), |old| (reply::DONE, old));
        let reply = Reply { ticket, value };
        if self.send_reply(to, kind, reply).is_err() {
            self.owe(to, Job::Reply(kind, reply));
        }
    }

    #[inline(always)]
    fn send_reply(&mut self, to: PeerId, kind: u8, reply: Reply) -> Result<Step, Refusal> {
        self.outlet.try_send(to, kind, &reply, Source::EMPTY).map(|()| Step::Finished)
    }
}
