//! The one rule of progress: every call that can wait or test moves all traffic on.
//!
//! | The call | Does |
//! |---|---|
//! | Has to wait | [`Runtime::wait`] |
//! | Tests, through Open MPI's progress | All that can be done now, and keeps its core |
//! | Could have waited, but need not | [`Runtime::keep_moving`], or one of its other forms |
//! | Is a barrier or a fence | [`Runtime::send_queued`] before, and [`Runtime::catch_up`] after |

use std::sync::atomic::Ordering::Relaxed;

use opal::hooks::Caller;
use policy::tuning;
use shm::{PeerId, PollSet};

use crate::core::Runtime;
use crate::lock::disturb;
use crate::pace::{HAS_UNFINISHED, note_unfinished};
use crate::reason::Reason;

impl Runtime {
    /// Polls every component once, and returns the number of events.
    #[inline(always)]
    fn poll_clients(&self) -> usize {
        self.presence.note_poll();
        profile::note_poll();
        let mut events = 0;
        for client in self.clients() {
            events += client.progress(self);
        }
        // One-sided traffic comes last, so that a flush returns straight after reading its reply. Without any, this
        // only reads a few words.
        events += self.one_sided.progress(&self.node, |token, outcome| match outcome {
            Ok(()) => token.complete(),
            Err(fault) => self.fail(token, fault),
        });
        if self.node.has_events() {
            self.handle_events();
        }
        if events > 0 {
            profile::note_work();
        }
        disturb();
        events
    }

    /// One poll of a wait: usually of rsamsh alone, and once in `period` of all of Open MPI, which is a power of two.
    /// Returns the number of events, and the poll's serial number.
    #[inline(always)]
    pub(crate) fn poll_in_wait(&self, period: u32) -> (usize, u32) {
        let number = self.pace.count();
        if number & (period - 1) == 0 {
            opal::progress::run();
            (0, number)
        } else {
            (self.poll_clients(), number)
        }
    }

    /// Makes the next poll of a wait one of all of Open MPI.
    pub fn hasten(&self) {
        self.pace.hasten();
    }

    /// The poll that `opal_progress` makes, which takes the shortcut while the rank is idle. Returns the number of
    /// events.
    #[inline(always)]
    pub fn poll(&self) -> usize {
        let events =
            if self.shortcut.is_open() && !self.node.has_events() && self.idle.count_unless_due() {
                0
            } else {
                self.poll_in_full()
            };
        // Open MPI may yield after a poll with no events. On a contended core that would give away a time slice, so we
        // report one.
        events.max(self.idle.is_contended().into())
    }

    /// Whether a call that only tests may go without progress, since no message has come. It still runs Open MPI's
    /// progress as often as a wait does, though that takes longer than all the rest of the call.
    #[inline(always)]
    pub fn may_skip_progress(&self) -> bool {
        self.shortcut.is_open()
            && self.peers.are_all()
            && !self.idle.is_crowded()
            && !self.pace.count().is_multiple_of(tuning::POLLS_PER_PROGRESS)
            && self.idle.count_unless_due()
    }

    /// Polls every component. For a call that only tests, it goes on while that makes progress, and after many empty
    /// polls it rests.
    #[inline(never)]
    fn poll_in_full(&self) -> usize {
        let poll = || {
            let (is_spun_on, mut events) = (self.one_sided.is_spun_on(), self.poll_clients());
            if ((events > 0 && !is_spun_on) || self.one_sided.is_copying())
                && Caller::current() == Caller::Test
            {
                events += self.finish_test();
            }
            if self.idle.count(events) {
                self.rest_in_open_mpi();
            }
            events
        };
        let fill = |set: &mut PollSet| {
            self.one_sided.is_idle() && self.clients().all(|client| client.add_to(set))
        };
        self.shortcut.poll(poll, fill)
    }

    /// A number of polls that is enough to read all that the rings hold, since each reads at least one record of every
    /// ring. As a bound, it keeps a sender that never stops from holding this rank in its call.
    pub fn polls_to_drain(&self) -> usize {
        2 * self.settings.ring_slots.max(128)
    }

    /// Polls for as long as that advances an operation of this rank's, since the program's next `MPI_Test` may be far
    /// off.
    #[inline(never)]
    fn finish_test(&self) -> usize {
        let (mut events, mut is_moving) = (0, true);
        // ob1 buffers every unexpected message that we deliver, so a sender that never stops must not be followed for
        // long.
        while self.one_sided.is_copying()
            || self.clients().any(|client| client.is_streaming())
            || (is_moving && events < self.polls_to_drain() && self.has_unfinished())
        {
            let new = self.poll_clients();
            (events, is_moving) = (events + new, new > 0);
        }
        events
    }

    fn has_unfinished(&self) -> bool {
        self.one_sided.has_unfinished() || self.clients().any(|client| client.has_unfinished())
    }

    /// Moves this rank's unfinished operations on, from a call that need not wait. It polls at most once in a tick of
    /// the kernel's clock, so rare calls all do it, and frequent ones pay next to nothing.
    #[inline(always)]
    pub fn keep_moving(&self) {
        if HAS_UNFINISHED.load(Relaxed) && self.pace.is_due() {
            self.move_on();
        }
    }

    /// Like [`Self::keep_moving`], for a send. It polls rsamsh alone, since osc/pt2pt sends from within Open MPI's progress
    /// with a lock held, and would deadlock if that ran again.
    #[inline(always)]
    pub fn keep_own_moving(&self) {
        if HAS_UNFINISHED.load(Relaxed) && self.pace.is_due() {
            self.move_on_with(|| _ = self.poll_clients());
        }
    }

    /// Like [`Self::keep_moving`], for a call that waits for or tests requests. It also calls the deputies of absent
    /// peers, since a program that tests rarely never gets to rest. It does nothing if `is_exception`, which is asked
    /// only when a poll is due.
    #[inline(always)]
    pub fn keep_completing_unless(&self, is_exception: impl FnOnce() -> bool) {
        if HAS_UNFINISHED.load(Relaxed) && self.pace.is_due() && !is_exception() {
            self.move_on();
            self.call_for_help();
        }
    }

    /// Like [`Self::keep_moving`], for a call on which a program may spin, such as a flush. It also runs
    /// `opal_progress` now and then, since the awaited rank may need this one to serve it.
    #[inline(always)]
    pub fn keep_serving(&self) {
        if self.pace.count().is_multiple_of(tuning::POLLS_PER_PROGRESS) {
            opal::progress::run();
        }
        self.keep_moving();
    }

    /// Like [`Self::keep_moving`], for the end of a collective. If a receive is unfinished, it first gets what was sent
    /// before the collective.
    #[inline(always)]
    pub fn keep_up(&self) {
        if HAS_UNFINISHED.load(Relaxed) { self.catch_up() } else { self.move_on_once_a_tick() }
    }

    /// Delivers all messages that have arrived. At the end of a barrier, those include all that the other ranks sent
    /// before it.
    #[inline(always)]
    pub fn catch_up(&self) {
        self.clients().for_each(|client| client.catch_up(self));
        self.move_on_once_a_tick();
    }

    #[inline(always)]
    fn move_on_once_a_tick(&self) {
        if self.pace.is_due() {
            self.move_on();
        }
    }

    #[cold]
    fn move_on(&self) {
        self.move_on_with(opal::progress::run);
    }

    /// Polls once, with `poll` if anything is unfinished.
    #[cold]
    fn move_on_with(&self, poll: impl FnOnce()) {
        self.pace.tick.store(shm::clock_tick(), Relaxed);
        // Clearing the flag by a swap orders it before the look at the components below, so an operation that another
        // thread starts is not missed.
        if HAS_UNFINISHED.swap(false, std::sync::atomic::Ordering::SeqCst) {
            poll();
        } else {
            self.poll_clients();
        }
        profile::stop_waiting();
        // The flag stays set while another transport is in use, since nothing tells us when that one's work is
        // finished.
        if !self.peers.are_all() || self.has_unfinished() {
            note_unfinished();
        }
    }

    /// Waits until the backlog has nothing for the peers for which `is_member` holds. A barrier or a fence does this
    /// first, so that earlier messages arrive before it ends.
    #[inline(always)]
    pub fn send_queued(&self, reason: impl FnOnce() -> Reason, is_member: impl Fn(PeerId) -> bool) {
        if HAS_UNFINISHED.load(Relaxed) {
            self.wait_for_queues(reason(), &{ is_member });
        }
    }

    #[inline(never)]
    fn wait_for_queues(&self, reason: Reason, is_member: &dyn Fn(PeerId) -> bool) {
        let is_sent = || !self.clients().any(|client| client.has_queued(is_member));
        if !is_sent() {
            self.wait_until(reason, is_sent);
        }
    }
}
