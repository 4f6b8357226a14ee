//! The one place where a rank waits. It polls, takes turns on a shared core, asks to be woken, sleeps, and notices
//! deaths. A component says only why it waits, and for what.

use std::time::{Duration, Instant};

use config::PREFIX;
use opal::hooks::Caller;
use opal::output::{explain, say};
use opal::process::Proc;
use policy::tuning;
use shm::{PeerId, Refusal, Waiters, Words};

use crate::core::Runtime;
use crate::idle::LongWaiter;
use crate::reason::Reason;

/// A wait looks this often whether a peer that it depends on has died.
const DEATH_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// After this, `btl_base_verbose` shows the reason.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// A [`Reason`], and what else there is to know of a wait. By default only a message or a credit can end it.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// Why it waits.
    pub reason: Reason,
    /// Where to ask for a wake-up, if the condition is on words in shared memory.
    pub waiters: Option<&'a Waiters<Words>>,
    /// It fails if one of these is lost.
    pub depends_on: &'a [PeerId],
    /// It fails after this.
    pub limit: Option<Duration>,

    /// All other ranks of this core wait for the same, so a yield could only delay this one.
    pub is_last_on_core: bool,
}

impl From<Reason> for Wait<'_> {
    #[inline(always)]
    fn from(reason: Reason) -> Self {
        Self { reason, waiters: None, depends_on: &[], limit: None, is_last_on_core: false }
    }
}

/// Why a wait has ended without its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupted {
    /// A peer that it depends on is lost.
    PeerLost,
    /// Its limit has passed.
    TimedOut,
}

/// The times of a wait that has read the clock.
struct Clocked<'a> {
    since: Instant,
    next_death_check: Duration,
    is_explained: bool,
    long: Option<LongWaiter<'a>>,
}

impl Runtime {
    /// Makes progress until `is_done`, which is not called again once it holds. No gate may be held.
    #[inline(always)]
    pub fn wait(
        &self,
        wait: Wait<'_>,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<(), Interrupted> {
        if is_done() {
            self.keep_moving();
            return Ok(());
        }
        self.idle.count(1);
        let outcome = Caller::OwnWait.during(
            #[inline(always)]
            || {
                let mut clocked = None;
                loop {
                    let (events, number) = self.poll_in_wait();
                    if is_done() {
                        return Ok(());
                    }
                    let is_idle = self.idle.count(events);

                    let period = if wait.limit.is_some() {
                        tuning::POLLS_PER_CLOCK_READ
                    } else {
                        tuning::POLLS_PER_PAUSE
                    };
                    if is_idle || number.is_multiple_of(period) {
                        let follows = self.check_wait(&wait, &mut clocked, is_idle)?;
                        // It still polls now and then, since the leader may be this thread, further up its stack.
                        for _ in (0..tuning::POLLS_PER_PAUSE)
                            .take_while(|_| follows && self.idle.follow())
                        {
                            if is_done() {
                                return Ok(());
                            }
                        }
                    } else if self.idle.takes_turns() {
                        self.take_turn(&wait, &mut clocked, events);
                        // The next poll may be Open MPI's progress, which would yield again.
                        if is_done() {
                            return Ok(());
                        }
                    }
                }
            },
        );
        // What was waited for need not have come through a lane.
        self.idle.count(1);
        outcome
    }

    /// [`Self::wait`], for one that only a message or a credit can end, and that cannot fail.
    #[inline(always)]
    pub fn wait_until(&self, reason: Reason, is_done: impl FnMut() -> bool) {
        let _ = self.wait(reason.into(), is_done);
    }

    /// Waits for queued messages to get into their rings, where they outlive this process.
    pub fn drain(&self, has_queued: impl Fn() -> bool) {
        let timeout = self.settings.connect_timeout;
        let wait = Wait {
            limit: Some(timeout),
            ..Reason::of("MPI_Finalize or MPI_Comm_disconnect").into()
        };
        if has_queued() && self.wait(wait, || !has_queued()).is_err() {
            say(format_args!(
                "{} gives up on messages that nobody took within {timeout:?}; receive every message \
                 before finalizing, or raise {PREFIX}connect_timeout",
                Proc::own().name(),
            ));
        }
    }

    /// Whether a wait yields at once, since other ranks of the job need this core.
    #[inline(always)]
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.idle.takes_turns_with_ranks()
    }

    /// Whether a wait is to spin on although others share its core.
    fn keeps_core(&self, wait: &Wait<'_>, clocked: &mut Option<Clocked<'_>>) -> bool {
        wait.is_last_on_core && Clocked::of(clocked).since.elapsed() < self.settings.yield_after
    }

    #[inline(never)]
    fn take_turn(&self, wait: &Wait<'_>, clocked: &mut Option<Clocked<'_>>, events: usize) {
        if events > 0 {
            // A message has come. libnbc must get to use it without first waiting for more yields.
            self.pace.hasten();
        } else if self.keeps_core(wait, clocked) {
            // Open MPI's progress would yield too, where ranks outnumber the cores.
            self.pace.postpone();
            self.idle.count(1);
        } else {
            self.idle.give_turn();
        }
    }

    /// All that a wait does by the clock. `is_idle` says that many polls in a row have found nothing. Returns whether
    /// another thread polls for this one.
    #[inline(never)]
    fn check_wait<'a>(
        &'a self,
        wait: &Wait<'_>,
        clocked: &mut Option<Clocked<'a>>,
        is_idle: bool,
    ) -> Result<bool, Interrupted> {
        let state = Clocked::of(clocked);
        let waited = state.since.elapsed();
        if wait.limit.is_some_and(|limit| waited > limit) {
            return Err(Interrupted::TimedOut);
        }
        if waited > state.next_death_check {
            state.next_death_check = waited + DEATH_CHECK_INTERVAL;
            // Only a link tells of a death, and asking for one connects to the peer.
            let is_lost = |peer: &PeerId| {
                self.node.link(*peer).err() == Some(Refusal::Gone) && self.has_lost(*peer)
            };
            if wait.depends_on.iter().any(is_lost) {
                return Err(Interrupted::PeerLost);
            }
        }
        if waited > LONG_WAIT && !std::mem::replace(&mut state.is_explained, true) {
            explain(format_args!("has waited for {LONG_WAIT:?} {}", wait.reason));
        }
        if self.threading.is_multiple() && wait.limit.is_none() {
            if !state.long.get_or_insert_with(|| self.idle.add_long_waiter()).leads() {
                if self.idle.has_sleeper() {
                    self.rest(true, wait.waiters);
                }
                return Ok(true);
            }
            self.idle.yield_to_threads();
        }
        if is_idle {
            self.rest(true, wait.waiters);
        } else if self.idle.takes_turns() {
            self.take_turn(wait, clocked, 0);
        }
        Ok(false)
    }

    /// What a poll from Open MPI's progress does after many have found nothing.
    #[cold]
    pub(crate) fn rest_in_open_mpi(&self) {
        match Caller::current() {
            Caller::OpenMpiWait => self.rest(true, None),
            // The program may have work to do, and a yield to a stranger would cost it a time slice.
            Caller::Test if self.idle.is_needed_by_ranks(&self.node) => self.rest(false, None),
            Caller::Test => {}
            // That rests by itself, at its next poll.
            Caller::OwnWait => self.idle.repeat_pause(),
        }
    }

    /// Yields or sleeps if that is due. Only a caller that `is_waiting` sleeps, after joining any `waiters`.
    fn rest(&self, is_waiting: bool, waiters: Option<&Waiters<Words>>) {
        // A rank that only tests on the same core must learn of this one.
        self.idle.is_needed_by_ranks(&self.node);
        let may_sleep = || {
            if !is_waiting || self.hooks.get().is_none() || !self.peers.are_all() {
                return false;
            }
            let is_ready = waiters.is_none_or(|waiters| self.node.enlist(waiters))
                & self.one_sided.prepare_to_sleep();
            self.clients().fold(is_ready, |is_ready, client| client.prepare_to_sleep() && is_ready)
        };
        if self.idle.pause(&self.node, may_sleep) {
            self.one_sided.sweep();
        }
    }
}

impl Clocked<'_> {
    /// The times so far, which start now if there are none.
    fn of(clocked: &mut Option<Self>) -> &mut Self {
        clocked.get_or_insert_with(|| Self {
            since: Instant::now(),
            next_death_check: DEATH_CHECK_INTERVAL,
            is_explained: false,
            long: None,
        })
    }
}
