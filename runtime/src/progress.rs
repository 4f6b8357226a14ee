//! The one rule of progress: every call that can wait or test moves all traffic on.
//!
//! | The call | Does |
//! |---|---|
//! | Has to wait | [`Runtime::wait`] |
//! | Tests, through Open MPI's progress | All that can be done now, and keeps its core |
//! | Could have waited, but need not | [`Runtime::keep_moving`], or one of its two stronger forms |
//! | Is a barrier or a fence | [`Runtime::send_queued`] before, and [`Runtime::catch_up`] after |

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use opal::hooks::Caller;
use policy::tuning;
use shm::{PeerId, PollSet};

use crate::core::Runtime;
use crate::lock::disturb;
use crate::reason::Reason;

/// This rank may have started something that needs more polls.
static HAS_UNFINISHED: AtomicBool = AtomicBool::new(false);

/// Has the calls that need not wait move traffic on. Call it after starting anything that outlasts the call.
#[inline(always)]
pub fn note_unfinished() {
    if !HAS_UNFINISHED.load(Relaxed) {
        HAS_UNFINISHED.store(true, Relaxed);
    }
}

/// When all of Open MPI's progress is next due. Threads may miscount, to no harm.
#[derive(Default)]
pub struct Pace {
    /// Counted over all calls, so that short waits too leave time for the rest of Open MPI.
    polls: AtomicU32,
    /// The [tick](shm::clock_tick) in which a call that need not wait has last run it.
    tick: AtomicU64,
    /// How many such calls may yet leave the clock alone.
    unclocked: AtomicU32,
}

impl Pace {
    #[inline(always)]
    fn count(&self) -> u32 {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        polls
    }

    /// Whether a new tick has begun. Even that clock costs a short call a twentieth of its time, so a call that finds
    /// the same tick spares the next few the look.
    #[inline(always)]
    fn is_due(&self) -> bool {
        let unclocked = self.unclocked.load(Relaxed);
        let is_due = unclocked == 0 && self.tick.load(Relaxed) != shm::clock_tick();
        self.unclocked.store(
            unclocked.checked_sub(1).unwrap_or(if is_due { 0 } else { tuning::UNCLOCKED_CALLS }),
            Relaxed,
        );
        is_due
    }

    /// Starts the count towards the next run of all of Open MPI's progress anew.
    pub fn postpone(&self) {
        self.polls.store(self.polls.load(Relaxed) & !(tuning::POLLS_PER_PROGRESS - 1), Relaxed);
    }

    /// Has the next poll of a wait run all of Open MPI's progress.
    pub fn hasten(&self) {
        self.polls.store(self.polls.load(Relaxed) | (tuning::POLLS_PER_PROGRESS - 1), Relaxed);
    }
}

impl Runtime {
    /// Polls every client once, and returns how much happened.
    #[inline(always)]
    fn poll_clients(&self) -> usize {
        let mut events = 0;
        for client in self.clients() {
            events += client.progress(self);
        }
        // This check is short when idle. It comes last, so that a flush returns straight after reading its reply.
        events += self.one_sided.progress(&self.node, |token, outcome| match outcome {
            Ok(()) => token.complete(),
            Err(fault) => self.fail(token, fault),
        });
        if self.node.has_events() {
            self.handle_events();
        }
        disturb();
        events
    }

    /// One poll of a wait. Returns how much happened, and the number of the poll.
    #[inline(always)]
    pub(crate) fn poll_in_wait(&self) -> (usize, u32) {
        let number = self.pace.count();
        if number.is_multiple_of(tuning::POLLS_PER_PROGRESS) {
            opal::progress::run();
            (0, number)
        } else {
            (self.poll_clients(), number)
        }
    }

    /// What Open MPI's progress calls. Returns how much happened.
    #[inline(always)]
    pub(crate) fn poll(&self) -> usize {
        let events =
            if self.shortcut.is_open() && !self.node.has_events() && self.idle.count_unless_due() {
                0
            } else {
                self.poll_in_full()
            };
        // Where Open MPI yields after an empty poll, that would give away a time slice.
        events.max(self.idle.is_contended().into())
    }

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

    /// Enough polls to read all that the rings held, since each reads at least one record of every ring. The bound
    /// keeps a sender that never stops from holding this rank in its call.
    pub fn polls_to_drain(&self) -> usize {
        2 * self.settings.ring_slots.max(128)
    }

    /// Polls for as long as that moves on what this rank has started. The next test may be far off.
    #[inline(never)]
    fn finish_test(&self) -> usize {
        let (mut events, mut is_moving) = (0, true);
        // ob1 keeps whatever is read, so a sender that never stops must not be followed for long.
        while self.one_sided.is_copying()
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

    /// For a call that need not wait: moves on what this rank has started, if anything. That is done once in a tick of
    /// the kernel's clock, so rare calls all do it, and frequent ones pay next to nothing.
    #[inline(always)]
    pub fn keep_moving(&self) {
        self.keep_moving_unless(|| false);
    }

    /// The same, with an exception that is looked for only when that is due.
    #[inline(always)]
    pub fn keep_moving_unless(&self, is_exception: impl FnOnce() -> bool) {
        if HAS_UNFINISHED.load(Relaxed) && self.pace.is_due() && !is_exception() {
            self.move_on();
        }
    }

    /// The same for a call on which a program may spin, and which must therefore also serve what others have started.
    #[inline(always)]
    pub fn keep_serving(&self) {
        if self.pace.count().is_multiple_of(tuning::POLLS_PER_PROGRESS) {
            opal::progress::run();
        }
        self.keep_moving();
    }

    /// The same for the end of a collective. A receive that is posted gets what was sent before the collective.
    #[inline(always)]
    pub fn keep_up(&self) {
        if HAS_UNFINISHED.load(Relaxed) { self.catch_up() } else { self.move_on_once_a_tick() }
    }

    /// Reads all that has arrived. At the end of a barrier, that is all that the others sent before it.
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
        self.pace.tick.store(shm::clock_tick(), Relaxed);
        // The swap keeps the look below from coming before it, so another thread's start is not missed.
        if HAS_UNFINISHED.swap(false, std::sync::atomic::Ordering::SeqCst) {
            opal::progress::run();
        } else {
            self.poll_clients();
        }
        // Nothing tells when another transport's work is finished.
        if !self.peers.are_all() || self.has_unfinished() {
            note_unfinished();
        }
    }

    /// Gets the messages and notices for the members of a group into their rings, before a call for which all of those wait.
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
