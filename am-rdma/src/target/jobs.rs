//! The work that a request leaves behind: replies that found no room, and long transfers.

use std::collections::VecDeque;
use std::ops::Range;

use shm::{PeerId, Refusal, Refused, Share};

use super::Server;
use crate::wire::{Offer, Reply, Span, reply};
use crate::{Outlet, Regions, Shortcut, entry};

/// What a target still owes one origin. Origins bound how many operations they have under way, and
/// so the number of these.
pub enum Job {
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
pub enum Step {
    Finished,
    /// There is more to do.
    Advanced,
    /// A chunk was claimed, and this reply must go before anything else.
    Settled(u8, u64),
}

impl<O: Outlet, R: Regions> Server<O, R> {
    #[inline(never)]
    pub(super) fn owe(&mut self, to: PeerId, job: Job) {
        let jobs = entry(&mut self.jobs, to);
        if jobs.is_empty() {
            self.owed.push(to);
        }
        jobs.push_back(job);
    }

    /// Takes each origin's jobs a little further.
    #[inline(never)]
    pub(super) fn work(&mut self, is_free: bool) -> usize {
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
    pub(super) fn send_data(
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
