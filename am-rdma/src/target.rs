//! Serving requests.

use std::collections::VecDeque;
use std::ops::Range;

use config::Settings;
use shm::{Message, PeerId, Refusal, Refused, Share, Source};
use zerocopy::TryFromBytes;

use crate::chunks::Chunks;
use crate::wire::{Offer, Part, Place, Reply, Span, Ticket, reply, request};
use crate::{Atomic, Error, Inlet, Malformed, Outlet, Regions, Shortcut, entry};

/// What a target still owes one origin. Origins bound how many operations they have under way, and
/// so the number of these.
enum Job {
    Reply(u8, Reply),
    /// Send the `rest` of a get.
    Get {
        span: Span,
        rest: Range<usize>,
    },
    /// Claim and send chunks of a get for as long as there are any. `rest` is claimed and unsent.
    Stream {
        span: Span,
        share: Share,
        rest: Range<usize>,
    },
    /// Claim and copy chunks for as long as there are any.
    Copy {
        offer: Offer,
        share: Share,
        is_put: bool,
    },
}

/// The outcome of one step of a job.
enum Step {
    Finished,
    /// There is more to do.
    Advanced,
    /// A chunk was claimed, and this reply must go before anything else.
    Settled(u8, u64),
}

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

    #[inline(never)]
    fn owe(&mut self, to: PeerId, job: Job) {
        let jobs = entry(&mut self.jobs, to);
        if jobs.is_empty() {
            self.owed.push(to);
        }
        jobs.push_back(job);
    }

    /// Takes each origin's jobs a little further.
    #[inline(never)]
    fn work(&mut self, is_free: bool) -> usize {
        let (mut owed, mut steps) = (std::mem::take(&mut self.owed), 0);
        owed.retain(|to| {
            let mut jobs = std::mem::take(&mut self.jobs[to.index()]);
            steps += self.work_for(*to, &mut jobs, is_free);
            self.jobs[to.index()] = jobs;
            !self.jobs[to.index()].is_empty()
        });
        self.owed = owed;
        steps
    }

    /// Stops after one chunk of a long job, since this process may have data of its own to fetch.
    fn work_for(&mut self, to: PeerId, jobs: &mut VecDeque<Job>, is_free: bool) -> usize {
        let mut steps = 0;
        while let Some(job) = jobs.front_mut() {
            let (ticket, step) = match job {
                Job::Reply(kind, reply) => (reply.ticket, self.send_reply(to, *kind, *reply)),
                Job::Get { span, rest } => (span.place.ticket, self.send_data(to, *span, rest)),
                Job::Stream { span, share, rest } => {
                    (span.place.ticket, self.stream(to, *span, share, rest))
                }
                Job::Copy { .. } if !is_free => break,
                Job::Copy { offer, share, is_put } => {
                    (offer.span.place.ticket, self.copy(to, offer, share, *is_put))
                }
            };
            match step {
                Ok(Step::Finished) | Err(Refusal::Gone) => drop(jobs.pop_front()),
                Ok(Step::Advanced) => return steps + 1,
                Ok(Step::Settled(kind, value)) => {
                    let reply = Reply { ticket, value };
                    if self.send_reply(to, kind, reply).is_err() {
                        jobs.push_front(Job::Reply(kind, reply));
                    }
                    return steps + 1;
                }
                Err(Refusal::Full | Refusal::Starved) => break,
            }
            steps += 1;
        }
        steps
    }

    /// Sends the next chunk of `rest`.
    #[inline(always)]
    fn send_data(
        &mut self,
        to: PeerId,
        span: Span,
        rest: &mut Range<usize>,
    ) -> Result<Step, Refusal> {
        let ticket = span.place.ticket;
        let whole = match self.regions.source(span.place.remote(), span.len as usize) {
            Ok(whole) => whole,
            Err(error) => {
                return self.send_reply(to, reply::FAILED, Reply { ticket, value: error as u64 });
            }
        };
        let end = rest.start + rest.len().min(self.chunks.size(whole.len()));
        let head = Reply { ticket, value: rest.start as u64 };
        self.outlet.try_send(to, reply::DATA, &head, whole.slice(rest.start..end))?;
        rest.start = end;
        Ok(if end == rest.end { Step::Finished } else { Step::Advanced })
    }

    fn stream(
        &mut self,
        to: PeerId,
        span: Span,
        share: &mut Share,
        rest: &mut Range<usize>,
    ) -> Result<Step, Refusal> {
        let len = span.len as usize;
        let chunk = self.chunks.size(len);
        if rest.start == rest.end {
            if self.regions.source(span.place.remote(), len).is_err() {
                return self.give_up(to, share, 0);
            }
            // A chunk that is claimed and then waits here would keep the origin from finishing alone.
            if !self.outlet.has_room(to, size_of::<Reply>(), chunk.min(len)) {
                return Err(Refusal::Full);
            }
            match self.outlet.shortcut(to)?.claim(share, chunk) {
                Some(claimed) => *rest = claimed,
                None => return Ok(Step::Finished),
            }
        }
        self.send_data(to, span, rest)?;
        Ok(if rest.start == len { Step::Finished } else { Step::Advanced })
    }

    fn copy(
        &mut self,
        to: PeerId,
        offer: &Offer,
        share: &mut Share,
        is_put: bool,
    ) -> Result<Step, Refusal> {
        let shortcut = self.outlet.shortcut(to)?;
        let Some(range) = shortcut.claim(share, offer.chunk as usize) else {
            return Ok(Step::Finished);
        };
        let (place, len, claimed) =
            (offer.span.place.remote(), offer.span.len as usize, range.len());
        let there = offer.origin.wrapping_add(range.start as u64);
        let copied = if is_put {
            self.regions.sink(place, len).map(|mut sink| shortcut.read(there, sink.slice(range)))
        } else {
            self.regions.source(place, len).map(|source| shortcut.write(there, source.slice(range)))
        };
        match copied {
            Ok(Ok(())) => Ok(Step::Settled(reply::COPIED, claimed as u64)),
            Ok(Err(Refused)) | Err(_) => self.give_up(to, share, claimed),
        }
    }

    /// Claims what is left of a transfer, so that the origin can start it afresh as plain messages.
    fn give_up(&mut self, to: PeerId, share: &mut Share, claimed: usize) -> Result<Step, Refusal> {
        let rest = self.outlet.shortcut(to)?.claim(share, usize::MAX);
        Ok(match claimed + rest.map_or(0, |rest| rest.len()) {
            0 => Step::Finished,
            bytes => Step::Settled(reply::UNABLE, bytes as u64),
        })
    }
}
