//! Works off a target's backlog of jobs: replies that found the channel full, and the chunks of long transfers.

use shm::{Backlogs, KernelCopy, PeerId, Refusal, Refused, Share, Sink};
use zerocopy::IntoBytes;

use super::server::{Get, Job, Server, Step};
use crate::channel::Outlet;
use crate::host::Host;
use crate::place::Rights;
use crate::wire::{Reply, ShareRequest, reply};

impl<O: Outlet, H: Host> Server<O, H> {
    /// Takes the jobs of each origin a few steps further, and returns the number of steps. Single copies are made only
    /// if `is_free`.
    #[inline(never)]
    pub(super) fn work(&mut self, is_free: bool) -> usize {
        let (mut jobs, mut steps) = (std::mem::take(&mut self.jobs), 0);
        let mut round = jobs.round();
        while let Some(to) = round.next(&jobs) {
            steps += self.work_for(to, &mut jobs, is_free);
        }
        self.jobs = jobs;
        steps
    }

    /// Works on the jobs for `to` in order. It stops after `chunks_per_poll` steps of a long job, since this process
    /// may have data of its own to fetch. Returns the number of steps.
    fn work_for(&mut self, to: PeerId, jobs: &mut Backlogs<Job>, is_free: bool) -> usize {
        let mut steps = 0;
        while let Some(job) = jobs.front(to) {
            let (ticket, step) = match job {
                Job::Reply(kind, reply) => (reply.ticket, self.send_reply(to, *kind, *reply)),
                Job::Output(reply, bytes) => {
                    let bytes = bytes.as_slice().into();
                    let sent = self.outlet.try_send(to, reply::NEXT, reply.as_bytes(), bytes);
                    (reply.ticket, sent.map(|()| Step::Finished))
                }
                Job::Dma(_, transfer) if !transfer.is_finished() => break,
                Job::Dma(reply, _) => (reply.ticket, self.send_reply(to, reply::COPIED, *reply)),
                Job::Get(get) => (get.span.start.ticket, self.send_data(to, get)),
                Job::Stream(get, share) => (get.span.start.ticket, self.stream(to, get, share)),
                Job::Copy { .. } if !is_free => break,
                Job::Copy { head, share, is_put } => {
                    (head.span.start.ticket, self.copy(to, head, share, *is_put))
                }
            };
            match step {
                Ok(Step::Finished) | Err(Refusal::Gone) => drop(jobs.pop_front(to)),
                Ok(Step::Advanced) if steps + 1 >= self.chunks_per_poll => return steps + 1,
                Ok(Step::Advanced) => {}
                Ok(Step::Settled(kind, value)) => {
                    let reply = Reply { ticket, value };
                    if self.send_reply(to, kind, reply).is_err() {
                        jobs.push_front(to, Job::Reply(kind, reply));
                    }
                    return steps + 1;
                }
                Err(Refusal::Full | Refusal::Starved) => break,
            }
            steps += 1;
        }
        steps
    }

    /// Sends the next chunk of `get.rest`, or `FAILED` if the host refuses to let it be read.
    #[inline(always)]
    pub(super) fn send_data(&mut self, to: PeerId, get: &mut Get) -> Result<Step, Refusal> {
        let (ticket, whole, rest) = (get.span.start.ticket, get.span.extent(), &mut get.rest);
        let end = rest.start
            + rest.len().min(self.outlet.chunk(to).unwrap_or(self.chunks.size(whole.len)));
        let head = Reply { ticket, value: rest.start as u64 };
        match self.host.read(
            whole,
            rest.start..end,
            #[inline(always)]
            |bytes| self.outlet.try_send(to, get.reply, head.as_bytes(), bytes),
        ) {
            Ok(sent) => sent?,
            Err(fault) => {
                return self.send_reply(to, reply::FAILED, Reply { ticket, value: fault as u64 });
            }
        }
        rest.start = end;
        if end < rest.end {
            return Ok(Step::Advanced);
        }
        if get.is_last {
            self.host.finished(to, whole, Rights::Read, None);
        }
        Ok(Step::Finished)
    }

    /// Claims and sends the next chunk of a pipelined get, which its origin may be taking over by single copy.
    fn stream(&mut self, to: PeerId, get: &mut Get, share: &mut Share) -> Result<Step, Refusal> {
        let len = get.span.len;
        let chunk = self.chunks.size(len);
        if get.rest.is_empty() {
            if self.host.read(get.span.extent(), 0..0, |_| ()).is_err() {
                return self.give_up(to, share, 0);
            }
            // Claim only what can be sent now: a claimed chunk that waits here keeps the origin from finishing alone.
            if !self.outlet.has_room(to, size_of::<Reply>(), chunk.min(len)) {
                return Err(Refusal::Full);
            }
            match self.outlet.direct(to)?.kernel()?.claim(share, chunk) {
                Some(claimed) => get.rest = claimed,
                None => return Ok(Step::Finished),
            }
        }
        self.send_data(to, get)?;
        Ok(if get.rest.start == len { Step::Finished } else { Step::Advanced })
    }

    /// Claims the next chunk of a shared put or get, and moves it by single copy.
    fn copy(
        &mut self,
        to: PeerId,
        head: &ShareRequest,
        share: &mut Share,
        is_put: bool,
    ) -> Result<Step, Refusal> {
        let copier = self.outlet.direct(to)?.kernel()?;
        let Some(range) = copier.claim(share, head.chunk) else { return Ok(Step::Finished) };
        let (whole, claimed) = (head.span.extent(), range.len());
        let (copied, used) = if is_put {
            let there = head.origin.wrapping_add(range.start as u64);
            let read = |sink: Sink<'_>| copier.copy(KernelCopy::Read(there, sink));
            (self.host.write(whole, range, Rights::Write, read), Rights::Write)
        } else {
            let there =
                self.host.at_origin(head.origin, whole.len).map(|all| all.slice(range.clone()));
            let copied = self.host.read(whole, range, |source| {
                copier.copy(KernelCopy::Write(source, there.ok_or(Refused)?))
            });
            (copied, Rights::Read)
        };
        match copied {
            Ok(Ok(())) => {
                if share.is_all_taken() {
                    self.host.finished(to, whole, used, None);
                }
                Ok(Step::Settled(reply::COPIED, claimed as u64))
            }
            Ok(Err(Refused)) => self.give_up(to, share, claimed),
            Err(fault) => {
                copier.claim(share, usize::MAX);
                Ok(Step::Settled(reply::FAILED, fault as u64))
            }
        }
    }

    /// Claims the rest of a transfer and reports it as `UNABLE`, along with the `claimed` bytes whose copy failed. The
    /// origin then starts the transfer again as messages.
    fn give_up(&mut self, to: PeerId, share: &mut Share, claimed: usize) -> Result<Step, Refusal> {
        let rest = self.outlet.direct(to)?.kernel()?.claim(share, usize::MAX);
        Ok(match claimed + rest.map_or(0, |rest| rest.len()) {
            0 => Step::Finished,
            bytes => Step::Settled(reply::UNABLE, bytes as u64),
        })
    }
}
