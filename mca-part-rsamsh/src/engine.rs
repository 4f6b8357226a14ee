//! Keeps the transfers of this process, advances the active ones whenever the runtime polls, and completes their
//! requests.
//!
//! Advancing calls only the PML, so the deputy does it too, where that is rsamsh's own. Completing is left to the rank,
//! since it wakes the program's threads, and may release a communicator.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use opal::collectives::message::Tag;
use opal::communicator::Communicator;
use opal::retained::Retained;
use opal_sys::OPAL_SUCCESS;
use policy::tuning::{PACED_TRANSFERS_MIN, POLLING_PER_TRANSFER, ROOM_POLL_INTERVAL};
use runtime::{Client, Guard, OptionalLock, Runtime, Unfinished};
use rustc_hash::FxHashSet;
use shm::{PeerId, PollSet, Presence, Words};
use slab::Slab;

use crate::error::{Error, Result};
use crate::offers::Offers;
use crate::receiver::Receiver;
use crate::sender::Sender;
use crate::wire::OFFER_TAG;

/// Its job is the key of its transfer.
pub type Request = opal::collectives::request::Request<usize>;

pub enum End {
    Sender(Sender),
    Receiver(Receiver),
    /// The other end is `MPI_PROC_NULL`.
    Null,
}

/// What a request stands for.
pub struct Transfer {
    pub end: End,
    pub parts: usize,
    pub communicator: Communicator,
    /// The source and the tag for the request's status.
    pub envelope: (i32, i32),
    /// rsamsh's own PML carries the messages, so the deputy may advance the transfer.
    pub is_local: bool,
    pub retained: Retained,
}

impl Transfer {
    fn advance(&mut self, offers: &mut Offers) -> usize {
        match &mut self.end {
            End::Sender(sender) => sender.advance(),
            End::Receiver(receiver) => receiver.advance(offers),
            End::Null => 0,
        }
    }

    /// What the deputy could do for a running transfer. The PML answers for the messages that have been started.
    fn left_for_deputy(&self) -> Unfinished {
        match &self.end {
            End::Sender(sender) if self.is_local && sender.is_held_up() => Unfinished::Backlog,
            End::Receiver(_) if self.is_local => Unfinished::Work,
            _ => Unfinished::Nothing,
        }
    }

    fn outcome(&self) -> Option<(usize, Option<Error>)> {
        match &self.end {
            End::Sender(sender) => sender.outcome(),
            End::Receiver(receiver) => receiver.outcome(),
            End::Null => Some((0, None)),
        }
    }

    /// The partitions from `first` to `last`, which the bindings have widened from an `int`. There may be none.
    fn range(&self, first: usize, last: usize) -> Result<Range<usize>> {
        let (range, parts) = (first..last.wrapping_add(1), self.parts);
        if range.start <= range.end && range.end <= parts {
            Ok(range)
        } else {
            Err(Error::Range { first: first as i32, last: last as i32, parts })
        }
    }
}

enum Phase {
    Inactive,
    Active(Request),
    /// The program has freed the request while it was active, so the transfer is dropped as soon as it ends.
    Abandoned,
}

#[derive(Default)]
struct State {
    transfers: Slab<(Transfer, Phase)>,
    /// The keys of the transfers that are under way, in the order of their starts.
    running: Vec<usize>,
    /// The keys of those whose epoch has ended, but whose requests are not complete yet.
    ended: Vec<usize>,
    /// The earliest time for the next sweep, if very many are running.
    next_sweep: Option<Instant>,
    /// Whether the last sweep has found messages.
    is_moving: bool,
    /// The earliest time for the next [`Engine::poll_for_room`].
    next_room_poll: Option<Instant>,
    offers: Offers,
    /// The tag that the newest sender got, and those of all senders.
    last_tag: u32,
    tags: FxHashSet<u32>,
    /// Unused requests. None is freed before MPI ends, since Open MPI may read one once more as it completes it.
    spare: Vec<Request>,
}

impl State {
    /// Sweeps the running transfers, advancing each that `may_advance` once, and returns the number of events. A sweep
    /// that is put off counts as one event if more are likely, so that the caller polls again.
    fn advance(&mut self, may_advance: impl Fn(&Transfer) -> bool) -> usize {
        if self.next_sweep.is_some_and(|next| Instant::now() < next) {
            return self.is_moving.into();
        }
        let mut events = 0;
        self.ended.extend(self.running.extract_if(.., |key| {
            let (transfer, _) = &mut self.transfers[*key];
            if may_advance(transfer) {
                events += transfer.advance(&mut self.offers);
            }
            transfer.outcome().is_some()
        }));
        let running = self.running.len();
        self.next_sweep = (running >= PACED_TRANSFERS_MIN)
            .then(|| Instant::now() + POLLING_PER_TRANSFER * running as u32);
        self.is_moving = events > 0;
        events
    }

    /// Takes out a transfer that is not running. The caller must release its references, with no lock held.
    fn remove(&mut self, key: usize) -> Retained {
        let (Transfer { end, retained, .. }, _) = self.transfers.remove(key);
        if let End::Sender(sender) = end {
            self.tags.remove(&sender.tag);
        }
        retained
    }
}

pub struct Engine {
    state: OptionalLock<State>,
    /// The number of transfers that are not inactive. It changes only under the lock, and lets an idle poll do without
    /// that.
    busy: AtomicUsize,
    presence: Presence<Words>,
}

impl Engine {
    pub fn new(runtime: &Runtime) -> Self {
        let state = OptionalLock::new(runtime.threading, State::default());
        Self { state, busy: 0.into(), presence: runtime.node.presence() }
    }

    /// A tag for a new sender. The tags take turns, since a receiver may still have to read the messages of a sender
    /// that has been freed.
    pub fn take_tag(&self) -> u32 {
        let state = &mut *self.state.lock();
        loop {
            state.last_tag = (state.last_tag + 1) % Tag::count_for_partitioned();
            if state.last_tag != OFFER_TAG && state.tags.insert(state.last_tag) {
                return state.last_tag;
            }
        }
    }

    /// Returns an unused request for `transfer`.
    pub fn add(&self, transfer: Transfer) -> Request {
        let mut state = self.state.lock();
        let mut request = state.spare.pop().unwrap_or_else(|| Request::partitioned(0));
        *request.job() = state.transfers.insert((transfer, Phase::Inactive));
        request
    }

    /// `MPI_Start`.
    pub fn start(&self, mut request: Request) {
        request.activate();
        let (key, mut guard) = (*request.job(), self.state.lock());
        let State { transfers, running, ended, offers, .. } = &mut *guard;
        let (transfer, phase) = &mut transfers[key];
        *phase = Phase::Active(request);
        self.busy.store(self.busy.load(Relaxed) + 1, Relaxed);
        match &mut transfer.end {
            End::Sender(sender) => sender.start(),
            End::Receiver(receiver) => receiver.start(),
            End::Null => {}
        }
        transfer.advance(offers);
        if transfer.outcome().is_some() { ended } else { running }.push(key);
        self.complete_ended(guard);
        runtime::note_unfinished();
    }

    /// `MPI_Pready`, for the partitions from `first` to `last`. Returns whether they have found room.
    pub fn mark_ready(&self, key: usize, first: usize, last: usize) -> Result<bool> {
        let (transfer, phase) = &mut self.state.lock().transfers[key];
        let parts = transfer.range(first, last)?;
        match (&mut transfer.end, phase) {
            (End::Receiver(_), _) => Err(Error::Request("MPI_Psend_init")),
            (End::Sender(_), _) if parts.is_empty() => Ok(true),
            (End::Null, _) => Ok(true),
            (End::Sender(_), Phase::Inactive) => Err(Error::Inactive),
            (End::Sender(sender), _) => {
                sender.mark_ready(parts)?;
                sender.advance();
                let has_room = !sender.is_held_up();
                if !has_room && transfer.is_local {
                    self.presence.note_backlog();
                }
                Ok(has_room)
            }
        }
    }

    /// Runs Open MPI's progress for partitions that have found no room, unless that was done a moment ago. With many
    /// transfers a poll is slow, so as much time again is left to the program.
    #[cold]
    pub fn poll_for_room(&self) {
        let began = Instant::now();
        if self.state.peek(|state| state.next_room_poll.is_none_or(|next| next <= began)) {
            opal::progress::run();
            let next = Instant::now() + began.elapsed().max(ROOM_POLL_INTERVAL);
            self.state.lock().next_room_poll = Some(next);
        }
    }

    /// `MPI_Parrived` without a poll of the PML, for the partitions from `first` to `last`.
    pub fn have_arrived(&self, key: usize, first: usize, last: usize) -> Result<bool> {
        let State { transfers, offers, .. } = &mut *self.state.lock();
        let (transfer, phase) = &mut transfers[key];
        let parts = transfer.range(first, last)?;
        match (&mut transfer.end, phase) {
            (End::Sender(_), _) => Err(Error::Request("MPI_Precv_init")),
            (End::Null, _) | (_, Phase::Inactive) => Ok(true),
            // Threads that spin here may keep every poll from getting the lock, so they advance the transfer themselves.
            (End::Receiver(receiver), _) => Ok(receiver.have_arrived(parts.clone()) || {
                receiver.advance(offers);
                receiver.have_arrived(parts) || receiver.outcome().is_some()
            }),
        }
    }

    /// `MPI_Request_free`. `reclaim` is called if the request is inactive, and must return it. `close` then gets the
    /// request. An active transfer goes on without it.
    pub fn free(
        &self,
        key: usize,
        reclaim: impl FnOnce() -> Request,
        close: impl FnOnce(&mut Request),
    ) {
        let mut state = self.state.lock();
        let (mut request, mut retained) =
            match std::mem::replace(&mut state.transfers[key].1, Phase::Abandoned) {
                Phase::Active(request) => (request, Retained::default()),
                _ => (reclaim(), state.remove(key)),
            };
        close(&mut request);
        state.spare.push(request);
        drop(state);
        retained.release();
    }

    /// Completes the requests of the transfers that have ended, and returns their number.
    fn complete_ended<'a>(&'a self, mut state: Guard<'a, State>) -> usize {
        let mut completed = 0;
        while let Some(key) = state.ended.pop() {
            self.busy.store(self.busy.load(Relaxed) - 1, Relaxed);
            completed += 1;
            let (transfer, phase) = &mut state.transfers[key];
            let Phase::Active(mut request) = std::mem::replace(phase, Phase::Inactive) else {
                let mut retained = state.remove(key);
                state = state.unlocked(|| retained.release());
                continue;
            };
            let (len, error) = transfer.outcome().expect("a transfer that had ended has gone on");
            let (source, tag) = transfer.envelope;
            request.set_status(source, tag, len);
            let report =
                |error: Error| error.report("a partitioned transfer", Some(transfer.communicator));
            // A partitioned request has no callback, so the lock can stay held, which keeps `free` from coming between.
            request.complete(error.map_or(OPAL_SUCCESS, report));
        }
        completed
    }

    /// Drops the transfers that the program has left behind, as MPI ends. One that is running is leaked, since messages
    /// may still arrive in it.
    pub fn clear(&self) {
        let State { transfers, .. } = {
            let mut state = self.state.lock();
            self.busy.store(0, Relaxed);
            std::mem::take(&mut *state)
        };
        for (_, (mut transfer, phase)) in transfers {
            match phase {
                Phase::Inactive => transfer.retained.release(),
                phase => std::mem::forget((transfer, phase)),
            }
        }
    }

    /// Advances every running transfer, and completes those that have ended. Returns the number of events, or `None` if
    /// another thread holds the lock.
    #[inline(never)]
    fn poll(&self) -> Option<usize> {
        let mut state = self.state.try_lock()?;
        Some(state.advance(|_| true) + self.complete_ended(state))
    }
}

impl Client for Engine {
    fn progress(&self, _: &Runtime) -> usize {
        if self.has_unfinished() { self.poll().unwrap_or(0) } else { 0 }
    }

    fn deputize(&self, _: &Runtime) -> usize {
        self.state.try_lock().map_or(0, |mut state| state.advance(|transfer| transfer.is_local))
    }

    fn left_for_deputy(&self) -> Unfinished {
        let State { transfers, running, .. } = &*self.state.lock();
        let left = running.iter().map(|key| transfers[*key].0.left_for_deputy());
        left.max().unwrap_or(Unfinished::Nothing)
    }

    /// Only a message or a credit advances a transfer, and the PML asks to be woken for those.
    fn prepare_to_sleep(&self) -> bool {
        !self.has_unfinished()
            || (self.state.update_quietly(|state| state.next_sweep = None).is_some()
                && self.poll() == Some(0))
    }

    fn add_to(&self, _: &mut PollSet) -> bool {
        !self.has_unfinished()
    }

    fn has_unfinished(&self) -> bool {
        self.busy.load(Relaxed) > 0
    }

    fn has_queued(&self, _: &dyn Fn(PeerId) -> bool) -> bool {
        false
    }

    fn catch_up(&self, _: &Runtime) {}

    fn forget(&self, _: PeerId) {}
}
