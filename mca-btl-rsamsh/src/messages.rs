//! Two-sided traffic: ob1's fragments, on the message lane.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use am_rdma::engine::Inlet;
use config::Counter;
use shm::{Ends, Fate, INLINE, PeerId, Queue, Receiver, Refusal, Source};

use crate::btl::Btl;
use crate::gate::{Gate, Threading};
use crate::opal::convertor::Convertor;
use crate::opal::descriptor::{Descriptor, Flags};
use crate::opal::module::{self, Endpoint};
use crate::statistics::COUNTS;

/// How many descriptors are kept for reuse.
const SPARES: usize = 256;
/// How many of those keep a large private buffer.
const ROOMY_SPARES: usize = 8;

struct Outgoing {
    queue: Queue<Descriptor>,
    /// Descriptors whose callbacks are due.
    finished: VecDeque<(Descriptor, Fate)>,
    spares: Vec<Descriptor>,
}

pub struct Messages {
    outgoing: Gate<Outgoing>,
    /// Held while messages are delivered, which keeps them in order.
    incoming: Gate<Receiver>,
    is_busy: AtomicBool,
}

impl Messages {
    pub fn new(threading: Threading, Ends { sender, receiver }: Ends) -> Self {
        let (finished, spares) = Default::default();
        let outgoing = Outgoing { queue: Queue::new(sender), finished, spares };
        Self {
            outgoing: Gate::new(threading, outgoing),
            incoming: Gate::new(threading, receiver),
            is_busy: AtomicBool::new(false),
        }
    }

    /// The fast path of [`Self::send_now`], for a message that is one cache line. It calls nothing.
    #[inline(always)]
    pub fn send_short(
        &self,
        to: PeerId,
        tag: u8,
        header: Source<'_>,
        data: &Convertor<'_>,
    ) -> bool {
        let Some(bytes) = data.in_place() else { return false };
        let Some(mut outgoing) = self.outgoing.try_enter() else { return false };
        let is_sent = outgoing.queue.send_short(to, tag, header, bytes);
        if is_sent {
            COUNTS.raise_alone(Counter::Sends);
        }
        is_sent
    }

    /// Packs a message straight into shared memory. Returns false, and leaves the convertor as it
    /// was, if there is no room.
    pub fn send_now(&self, to: PeerId, tag: u8, header: Source<'_>, data: Convertor<'_>) -> bool {
        let (in_place, len) = (data.in_place(), header.len() + data.len());
        let outgoing = &mut *self.outgoing.enter();
        let Ok(mut room) = outgoing.queue.reserve(to, header.len(), len) else { return false };
        match in_place {
            Some(bytes) => room.fill(header, bytes),
            None => {
                let mut sink = room.sink();
                sink.put(header);
                assert_eq!(data.pack(sink), len - header.len(), "a whole message packs whole");
            }
        }
        room.commit(tag);
        COUNTS.raise_alone(Counter::Sends);
        if len > INLINE {
            self.is_busy.store(true, Relaxed);
        }
        true
    }

    /// A descriptor of `len` bytes, of which the first `head` are a header. This never fails, since
    /// ob1 reorders or forgets what it cannot get a descriptor for.
    pub fn allocate(&self, to: Endpoint, head: usize, len: usize, flags: Flags) -> Descriptor {
        let mut outgoing = self.outgoing.enter();
        outgoing
            .bulk_descriptor(to, head, len, flags)
            .unwrap_or_else(|_| outgoing.private_descriptor(to, len, flags))
    }

    /// Like [`Self::allocate`], for a later piece of a large message. That has no sequence number
    /// and is retried, so it can be refused while the peer is behind.
    pub fn allocate_piece(
        &self,
        to: Endpoint,
        head: usize,
        len: usize,
        flags: Flags,
    ) -> Option<Descriptor> {
        let mut outgoing = self.outgoing.enter();
        match outgoing.bulk_descriptor(to, head, len, flags) {
            Err(Some(Refusal::Full)) => None,
            bulk => Some(bulk.unwrap_or_else(|_| outgoing.private_descriptor(to, len, flags))),
        }
    }

    pub fn free(&self, descriptor: Descriptor) {
        self.outgoing.enter().recycle(descriptor);
    }

    /// Returns true if the message has gone and no callback will follow. Callbacks run from progress
    /// only, because some callers hold a lock that theirs takes.
    pub fn send(&self, to: PeerId, tag: u8, mut descriptor: Descriptor) -> bool {
        descriptor.set_tag(tag);
        let outgoing = &mut *self.outgoing.enter();
        COUNTS.raise_alone(Counter::Sends);
        match outgoing.queue.send(to, descriptor) {
            Some((descriptor, Fate::Sent)) if !descriptor.flags().always_calls_back() => {
                if descriptor.flags().is_ours() {
                    outgoing.recycle(descriptor);
                }
                return true;
            }
            Some(finished) => outgoing.finished.push_back(finished),
            None => COUNTS.raise_alone(Counter::QueuedSends),
        }
        self.is_busy.store(true, Relaxed);
        false
    }

    /// Whether [`Self::flush`] has anything to do.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// Sends what was queued and runs the callbacks that are due. Returns how many there were.
    #[inline(never)]
    pub fn flush(&self, btl: &Btl, is_idle: bool) -> usize {
        let mut outgoing = self.outgoing.enter();
        if is_idle {
            outgoing.queue.prepare();
        }
        let Outgoing { queue, finished, .. } = &mut *outgoing;
        queue.flush(|descriptor, fate| finished.push_back((descriptor, fate)));
        // Callbacks send more, so only those that are due now are run.
        let due = finished.len();
        for _ in 0..due {
            let Some((descriptor, fate)) = outgoing.finished.pop_front() else { break };
            drop(outgoing);
            // Stock transports, too, take it as sent when the peer has finalized without it.
            let is_cancelled = fate == Fate::Undeliverable && btl.has_lost(descriptor.peer());
            let spent = if is_cancelled { descriptor.if_ours() } else { descriptor.call_back() };
            outgoing = self.outgoing.enter();
            spent.into_iter().for_each(|descriptor| outgoing.recycle(descriptor));
        }
        let Outgoing { queue, finished, .. } = &*outgoing;
        self.is_busy
            .store(!queue.is_empty() || queue.would_prepare() || !finished.is_empty(), Relaxed);
        due
    }

    /// Delivers messages to Open MPI, unless another thread or an outer call is doing so.
    #[inline(always)]
    pub fn receive(&self) -> usize {
        let Some(mut incoming) = self.incoming.try_enter() else { return 0 };
        incoming.poll_strictly(
            "a message that nothing in Open MPI handles",
            #[inline(always)]
            |message| {
                COUNTS.raise_alone(Counter::Receives);
                module::deliver(message)
            },
        )
    }

    /// Whether the next message will ring the doorbell.
    pub fn is_quiet(&self) -> bool {
        self.incoming.try_enter().is_some_and(|incoming| incoming.is_quiet())
    }

    pub fn has_waiting(&self, to: PeerId) -> bool {
        self.outgoing.enter().queue.has_waiting(to)
    }

    pub fn forget(&self, peer: PeerId) {
        self.outgoing.enter().queue.forget(peer);
    }
}

impl Outgoing {
    /// Fails with no refusal where a bulk buffer is of no use: for what fits a slot, and for a
    /// descriptor that its owner may write again once it has been sent.
    fn bulk_descriptor(
        &mut self,
        to: Endpoint,
        head: usize,
        len: usize,
        flags: Flags,
    ) -> Result<Descriptor, Option<Refusal>> {
        if len <= INLINE || !flags.is_ours() {
            return Err(None);
        }
        let (buffer, bytes) = self.queue.lend(to.peer(), head, len)?;
        Ok(self.spares.pop().unwrap_or_else(Descriptor::new).in_bulk(to, flags, buffer, &bytes))
    }

    fn private_descriptor(&mut self, to: Endpoint, len: usize, flags: Flags) -> Descriptor {
        self.spares.pop().unwrap_or_else(Descriptor::new).in_private(to, flags, len)
    }

    fn recycle(&mut self, mut descriptor: Descriptor) {
        if let Some(buffer) = descriptor.take_buffer() {
            self.queue.give_back(descriptor.peer(), buffer);
        }
        if self.spares.len() >= SPARES {
            return descriptor.destroy();
        }
        if self.spares.len() >= ROOMY_SPARES {
            descriptor.shrink();
        }
        self.spares.push(descriptor);
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.spares.drain(..).for_each(Descriptor::destroy);
        let finished = self.finished.drain(..).filter_map(|(descriptor, _)| descriptor.if_ours());
        finished.for_each(Descriptor::destroy);
    }
}
