//! Serving requests.

mod dma;
mod jobs;
mod locking;
mod parts;
mod server;

use config::Settings;
use kernels::{Action, Word};
use policy::Chunks;
use shm::{Message, PeerId, Share, Source};
use zerocopy::FromZeros;

use crate::channel::{Inlet, Outlet};
use crate::fault::{Fault, Malformed};
use crate::host::{Host, work_on};
use crate::place::{Extent, Key, Location, Rights};
use crate::task::Kind;
use crate::wire::{Call, Offer, Place, Post, Reply, Span, WordAt, reply, request};
use server::{Get, Job, Server, Step};

/// Answers the requests of all peers.
pub struct Target<O, I, H> {
    inlet: I,
    server: Server<O, H>,
}

impl<O: Outlet, I: Inlet, H: Host> Target<O, I, H> {
    /// A target that reads `requests`, applies them to `host`, and answers through `replies`.
    pub fn new(settings: &Settings, requests: I, replies: O, host: H) -> Self {
        let (jobs, flushing, loans, output, runs, postponed) = Default::default();
        let chunks = Chunks::new(settings);
        Self {
            inlet: requests,
            server: Server {
                outlet: replies,
                host,
                chunks,
                jobs,
                chunks_per_poll: policy::tuning::chunks_per_poll(),
                flushing,
                loans,
                output,
                runs,
                postponed,
            },
        }
    }

    /// Serves what has arrived, and retries what could not be sent. Returns zero only if nothing
    /// happened.
    ///
    /// It joins in direct copies only if `is_free`. When two processes each have a transfer of their own
    /// to copy, swapping halves gains nothing and moves data between caches.
    #[inline]
    pub fn progress(&mut self, is_free: bool) -> usize {
        let server = &mut self.server;
        let events = self.inlet.poll(
            #[inline(always)]
            |message| server.serve(message).map_err(|Malformed| "a malformed one-sided request"),
        ) + self.work_off(is_free);
        if events == 0 {
            self.server.outlet.idle();
        }
        events
    }

    /// Serves a request that did not come through the inlet. Returns whether it made sense.
    pub fn deliver(&mut self, message: Message<'_>) -> bool {
        self.server.serve(message).is_ok()
    }

    /// Sends, as soon as there is room, a reply of a `kind` that the owner of the origin takes out itself.
    pub fn notify(&mut self, to: PeerId, kind: u8) {
        self.server.defer(to, Job::Reply(kind, Reply::new_zeroed()));
    }

    /// The half of [`Self::progress`] that takes no new requests.
    #[inline(always)]
    pub fn work_off(&mut self, is_free: bool) -> usize {
        let server = &mut self.server;
        let mut events = if server.jobs.is_empty() { 0 } else { server.work(is_free) };
        if !server.postponed.is_empty() {
            events += server.serve_postponed();
        }
        server.flushing = server.outlet.flush();
        events
    }

    /// Whether no origin waits for anything.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.server.jobs.is_empty() && self.server.postponed.is_empty() && !self.server.flushing
    }

    /// Where the replies go.
    pub fn outlet(&mut self) -> &mut O {
        &mut self.server.outlet
    }

    /// Where the requests come from.
    #[inline]
    pub fn inlet(&mut self) -> &mut I {
        &mut self.inlet
    }

    /// What they are applied to.
    #[inline]
    pub fn host(&mut self) -> &mut H {
        &mut self.server.host
    }

    /// Drops the backlog of a peer that has gone.
    pub fn forget(&mut self, peer: PeerId) {
        self.server.jobs.forget(peer);
        self.server.loans.retain(|(to, ..)| *to != peer);
        self.server.postponed.retain(|request| request.from != peer);
        self.server.outlet.forget(peer);
    }
}

impl<O: Outlet, H: Host> Server<O, H> {
    #[inline(always)]
    fn serve(&mut self, message: Message<'_>) -> Result<(), Malformed> {
        let Message { from, tag, mut bytes } = message;
        match tag {
            request::PUT => {
                let place: Place = bytes.take().ok_or(Malformed)?;
                let whole = place.extent(bytes.len());
                let outcome = self.host.write(
                    whole,
                    0..whole.len,
                    Rights::Write,
                    #[inline(always)]
                    |mut sink| sink.put(bytes),
                );
                if outcome.is_ok() {
                    self.host.finished(from, whole, Rights::Write, None);
                }
                self.answer(from, place.ticket, outcome.map(|()| 0));
            }
            request::POST => {
                let Post { action, key, address } = bytes.take().ok_or(Malformed)?;
                let whole = Extent {
                    start: Location { key: Key::from_bits(key), address },
                    len: bytes.len(),
                };
                let outcome = match action {
                    Post::PUT => self.host.write(
                        whole,
                        0..whole.len,
                        Rights::Write,
                        #[inline(always)]
                        |mut sink| sink.put(bytes),
                    ),
                    code => self.serve_posted_vector(whole, code, bytes).ok_or(Malformed)?,
                };
                return outcome.map_err(|_| Malformed);
            }
            request::WORD => {
                let WordAt { place, action, operand, compare } = bytes.take().ok_or(Malformed)?;
                let action = Action::from_code(action).ok_or(Malformed)?;
                let word = Word { action, operand, compare };
                let (whole, rights) = (place.extent(word.size()), Kind::Vector(action).rights());
                if !self.lock_or_postpone(whole.start.key, message) {
                    return Ok(());
                }
                let outcome =
                    self.host.write(whole, 0..whole.len, rights, |sink| Ok(word.apply(sink)?));
                self.host.unlock(whole.start.key);
                let outcome = outcome.flatten();
                if outcome.is_ok() {
                    self.host.finished(from, whole, rights, None);
                }
                self.answer(from, place.ticket, outcome);
            }
            request::GET => {
                let span: Span = bytes.take().ok_or(Malformed)?;
                let mut get = Get { span, rest: 0..span.len, reply: reply::DATA, is_last: true };
                if !matches!(self.send_data(from, &mut get), Ok(Step::Finished)) {
                    self.defer(from, Job::Get(get));
                }
            }
            _ => return self.serve_long(Message { from, tag, bytes }),
        }
        Ok(())
    }

    #[inline(never)]
    fn serve_posted_vector(
        &mut self,
        whole: Extent,
        code: u64,
        bytes: Source<'_>,
    ) -> Option<Result<(), Fault>> {
        let is_sound = |action: &Action| {
            !action.fetches
                && action.inputs() == 1
                && whole.len.is_multiple_of(action.datatype.size())
        };
        let kind = Kind::Vector(Action::from_code(code).filter(is_sound)?);
        self.lock_for_post(whole.start.key);
        let outcome = work_on(
            &mut self.host,
            (kind, whole),
            (0..whole.len).into(),
            [bytes; 2],
            &mut self.output,
        );
        self.host.unlock(whole.start.key);
        Some(outcome)
    }

    #[inline(never)]
    fn serve_long(&mut self, message: Message<'_>) -> Result<(), Malformed> {
        let Message { from, tag, mut bytes } = message;
        match tag {
            request::CALL => {
                let Call { ticket, handler } = bytes.take().ok_or(Malformed)?;
                self.output.clear();
                let outcome = self.host.call(from, handler, bytes, &mut self.output);
                self.answer_in_turn(from, ticket, outcome);
            }
            request::SHARE_STREAM | request::SHARE_GET | request::SHARE_PUT => {
                let offer =
                    bytes.take().filter(|offer: &Offer| offer.chunk > 0).ok_or(Malformed)?;
                let share = Share::of_target(offer.start, offer.span.len);
                let get = Get { span: offer.span, rest: 0..0, reply: reply::DATA, is_last: false };
                let job = match tag {
                    request::SHARE_STREAM => Job::Stream(get, share),
                    _ => Job::Copy { offer, share, is_put: tag == request::SHARE_PUT },
                };
                self.defer(from, job);
            }
            request::LEND | request::BORROW => {
                self.serve_loan(from, tag, bytes.take().ok_or(Malformed)?)
            }
            request::RETURN => return self.end_loan(from, bytes.take().ok_or(Malformed)?),
            _ => return self.serve_part(message),
        }
        Ok(())
    }
}
