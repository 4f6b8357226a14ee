//! Sends ob1's fragments, keeps those that must wait in the per-peer backlog, and runs their callbacks.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use config::Counter;
use opal::btl::descriptor::Descriptor;
use opal::convertor::Convertor;
use runtime::{COUNTS, Guard, OptionalLock, Threading};
use shm::{INLINE, Node, PeerId, Queue, SendOutcome, Sender, Source};

use crate::descriptors::{DescriptorParams, Descriptors};

struct State {
    queue: Queue<Descriptor>,
    /// The descriptors whose sends have ended, and whose callbacks the next [`Outgoing::flush`] runs.
    finished: VecDeque<(Descriptor, SendOutcome)>,
    descriptors: Descriptors,
}

pub struct Outgoing {
    state: OptionalLock<State>,
    /// Whether [`Self::flush`] has work. It is outside the lock, so that idle progress takes no lock.
    is_busy: AtomicBool,
}

impl Outgoing {
    pub fn new(threading: Threading, sender: Sender) -> Self {
        let (finished, descriptors) = Default::default();
        let state = State { queue: Queue::new(sender), finished, descriptors };
        Self { state: OptionalLock::new(threading, state), is_busy: AtomicBool::new(false) }
    }

    /// Locks the state for a send to `to`. The first send to a peer connects beforehand, with the lock released, since
    /// connecting may block.
    #[inline(always)]
    fn lock_for(&self, node: &Node, to: PeerId) -> Guard<'_, State> {
        self.state.lock_prepared(|state| state.queue.sender().is_attached(to), || node.connect(to))
    }

    /// The fast path of [`Self::send_now`], for contiguous data that fits one slot with its header. Returns false,
    /// without waiting, if the message does not qualify or the lock is taken.
    #[inline(always)]
    pub fn send_short(
        &self,
        to: PeerId,
        tag: u8,
        header: Source<'_>,
        data: &Convertor<'_>,
    ) -> bool {
        let Some(bytes) = data.in_place() else { return false };
        let Some(mut state) = self.state.try_lock() else { return false };
        let is_sent = state.queue.send_short(to, tag, header, bytes);
        if is_sent {
            COUNTS.raise_alone(Counter::Sends);
        }
        is_sent
    }

    /// Packs a message straight into shared memory. Returns false, and leaves the convertor unchanged, if no slot or
    /// bulk buffer is free.
    pub fn send_now(
        &self,
        node: &Node,
        to: PeerId,
        tag: u8,
        header: Source<'_>,
        data: Convertor<'_>,
    ) -> bool {
        let (in_place, len) = (data.in_place(), header.len() + data.len());
        let state = &mut *self.lock_for(node, to);
        let Ok(mut reservation) = state.queue.reserve(to, header.len(), len) else { return false };
        match in_place {
            Some(bytes) => reservation.fill(header, bytes),
            None => {
                let mut sink = reservation.sink();
                sink.put(header);
                assert_eq!(
                    data.pack(sink),
                    len - header.len(),
                    "Open MPI packed only part of a message"
                );
            }
        }
        reservation.commit(tag);
        COUNTS.raise_alone(Counter::Sends);
        // The message took a bulk buffer, so the next idle `flush` should warm up another with `Queue::prepare`.
        if len > INLINE {
            self.is_busy.store(true, Relaxed);
        }
        true
    }

    pub fn allocate(&self, node: &Node, params: DescriptorParams) -> Option<Descriptor> {
        let State { queue, descriptors, .. } = &mut *self.lock_for(node, params.to.peer());
        descriptors.take(queue, params)
    }

    pub fn free(&self, descriptor: Descriptor) {
        self.state.lock().recycle(descriptor);
    }

    /// Sends `descriptor`, or adds it to the peer's backlog. Returns true if it has gone and no callback will follow.
    /// Callbacks run only from progress, because some callers hold a lock that their callback takes.
    pub fn send(&self, to: PeerId, tag: u8, mut descriptor: Descriptor) -> bool {
        descriptor.set_tag(tag);
        let state = &mut *self.state.lock();
        COUNTS.raise_alone(Counter::Sends);
        match state.queue.send(to, descriptor) {
            Some((descriptor, SendOutcome::Sent)) if !descriptor.flags().always_calls_back() => {
                if descriptor.flags().is_ours() {
                    state.recycle(descriptor);
                }
                return true;
            }
            Some(finished) => state.finished.push_back(finished),
            None => COUNTS.add(Counter::QueuedSends, 1),
        }
        self.is_busy.store(true, Relaxed);
        false
    }

    /// Whether [`Self::flush`] has anything to do.
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// Sends from the backlog, runs the callbacks that are due, and returns how many those were. If `is_idle`, it also
    /// warms up the next bulk buffer. `has_lost` is [`Runtime::has_lost`](runtime::Runtime::has_lost).
    #[inline(never)]
    pub fn flush(&self, is_idle: bool, has_lost: impl Fn(PeerId) -> bool) -> usize {
        let mut state = self.state.lock();
        if is_idle {
            state.queue.prepare();
        }
        let State { queue, finished, .. } = &mut *state;
        queue.flush(|descriptor, outcome| finished.push_back((descriptor, outcome)));
        // A callback may send more, so only the callbacks that are already due are run, which bounds this loop.
        let due = finished.len();
        for _ in 0..due {
            let Some((descriptor, outcome)) = state.finished.pop_front() else { break };
            drop(state);
            // A fragment for a peer that has finalized counts as sent, as with Open MPI's own BTLs. Only a peer that
            // was reported lost cancels the callback, since ob1 has then recycled the request.
            let is_cancelled = outcome == SendOutcome::Undeliverable && has_lost(descriptor.peer());
            let spent = if is_cancelled { descriptor.if_ours() } else { descriptor.call_back() };
            state = self.state.lock();
            spent.into_iter().for_each(|descriptor| state.recycle(descriptor));
        }
        let State { queue, finished, .. } = &*state;
        self.is_busy.store(
            !queue.is_empty() || queue.sender().would_prepare() || !finished.is_empty(),
            Relaxed,
        );
        due
    }

    pub fn prepare_to_sleep(&self) -> bool {
        self.state.lock().queue.prepare_to_sleep()
    }

    /// Whether the backlog holds a fragment for any peer that `is_member` accepts.
    pub fn has_waiting_for(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.state.lock().queue.waiting().iter().any(|peer| is_member(*peer))
    }

    pub fn forget(&self, peer: PeerId) {
        self.state.lock().queue.forget(peer);
    }
}

impl State {
    fn recycle(&mut self, descriptor: Descriptor) {
        self.descriptors.put(&mut self.queue, descriptor);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let finished = self.finished.drain(..).filter_map(|(descriptor, _)| descriptor.if_ours());
        finished.for_each(|descriptor| drop(descriptor.into_spare()));
    }
}

#[cfg(test)]
mod tests {
    use config::{Counts, Settings};
    use opal::btl::descriptor::Flags;
    use opal::btl::endpoint::BtlEndpoint;
    use opal::btl::module::Role;
    use opal_sys::MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    use shm::{Lane, Receiver, Usage};

    use super::*;

    // Constructing a descriptor needs its OPAL class, so the tests link libopen-pal.
    #[allow(unsafe_code)]
    #[link(name = "open-pal")]
    unsafe extern "C" {}

    const SLOTS: usize = 4;

    fn loopback() -> (Node, Outgoing, Receiver) {
        let settings = Settings { ring_slots: SLOTS, ..Settings::default() };
        let node = Node::open(&settings, 1, 0, Counts::unread()).unwrap();
        let ends = node.open_lane(Usage::two_way(Lane::new(0), settings.bulk_quota));
        (node, Outgoing::new(Threading::multiple(), ends.sender), ends.receiver)
    }

    fn params(len: usize, is_later_piece: bool) -> DescriptorParams {
        let to = BtlEndpoint::new(Role::Windows, PeerId::OWN);
        DescriptorParams {
            to,
            head: 0,
            len,
            flags: Flags(MCA_BTL_DES_FLAGS_BTL_OWNERSHIP),
            is_later_piece,
        }
    }

    #[test]
    fn a_backlog_keeps_its_order_and_each_fragment_in_it_completes_once() {
        let (node, outgoing, receiver) = loopback();
        let sent: Vec<_> =
            (0..40).map(|tag| (tag, vec![tag; [8, 3000][usize::from(tag % 3 % 2)]])).collect();
        let gone_at_once = sent.iter().filter(|(tag, bytes)| {
            let mut descriptor = outgoing.allocate(&node, params(bytes.len(), false)).unwrap();
            descriptor.sink().put(bytes.as_slice().into());
            outgoing.send(PeerId::OWN, *tag, descriptor)
        });
        assert_eq!(gone_at_once.count(), SLOTS);
        let (mut received, mut completed) = (Vec::new(), 0);
        for _ in 0..3 * sent.len() {
            receiver.poll(|message| {
                received.push((message.tag, Vec::new()));
                message.bytes.append_to(&mut received.last_mut().unwrap().1);
                Ok(())
            });
            completed += outgoing.flush(false, |_| false);
        }
        assert_eq!((received == sent, completed), (true, sent.len() - SLOTS));
    }

    #[test]
    fn only_a_later_piece_is_refused_while_the_peer_is_behind() {
        let (node, outgoing, _receiver) = loopback();
        while outgoing.send(PeerId::OWN, 0, outgoing.allocate(&node, params(1000, true)).unwrap()) {
        }
        let is_given =
            |is_later_piece| outgoing.allocate(&node, params(1000, is_later_piece)).is_some();
        assert_eq!([is_given(true), is_given(false)], [false, true]);
    }
}
