//! The one place where a rank waits. It polls, takes turns on a shared core, asks to be woken, sleeps, and notices
//! deaths. A component says only why it waits, and for what.

use std::time::{Duration, Instant};

use config::PREFIX;
use opal::hooks::Caller;
use opal::output::say;
use opal::process::Proc;
use policy::tuning;
use shm::{PeerId, Refusal, Waiters, Words};

use crate::core::Runtime;
use crate::idle::{LongWaiter, Paused};
use crate::needs::Needs;
use crate::notes::Times;
use crate::reason::Reason;

/// A wait checks this often whether a peer that it depends on has died. That is the heartbeat's period, so checking
/// sooner would find nothing.
const DEATH_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Describes a wait. One made from a plain [`Reason`] has no time limit, and is woken only by a message or a credit.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// The call and the peer, for a user who asks why the rank hangs.
    pub reason: Reason,
    /// Says what the wait needs in place of `reason`, and whether nothing else can end it. Only a long wait calls this.
    pub describe: Option<&'a dyn Fn() -> (status::Need, bool)>,
    /// Where to ask for a wake-up, if the condition is on words in shared memory that change without a message.
    pub waiters: Option<&'a Waiters<Words>>,
    /// The wait fails if one of these peers is lost, since it could then never end.
    pub depends_on: &'a [PeerId],
    /// The wait fails once it has lasted this long.
    pub limit: Option<Duration>,
    /// All other ranks of this core already wait for the same event, so a yield could only delay this rank.
    pub is_last_on_core: bool,
}

impl From<Reason> for Wait<'_> {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            describe: None,
            waiters: None,
            depends_on: &[],
            limit: None,
            is_last_on_core: false,
        }
    }
}

/// Why a wait has ended without its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupted {
    /// One of [`Wait::depends_on`] is lost.
    PeerLost,
    /// The [`Wait::limit`] has passed.
    TimedOut,
}

/// How far an idle rank may go in giving up its core.
#[derive(PartialEq, Eq)]
enum Rest {
    /// The call only tests, and so must return soon.
    YieldOnly,
    /// The call blocks anyway.
    MaySleep,
}

/// The state of a wait that has lasted long enough to read the clock. Short waits never make one.
struct Clocked<'a> {
    since: Instant,
    next_death_check: Duration,
    times: Times,
    long: Option<LongWaiter<'a>>,
}

impl Runtime {
    /// Makes progress until `is_done`, which is not called again once it has returned true. The caller must hold no
    /// lock, since progress takes them.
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
                let (mut clocked, mut per_progress) = (None, tuning::POLLS_PER_PROGRESS);
                loop {
                    let (events, number) = self.poll_in_wait(per_progress);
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
                        if is_idle && !self.peers.are_all() {
                            per_progress = tuning::LATE_POLLS_PER_PROGRESS;
                        }
                        let follows = self.check_wait(&wait, &mut clocked, is_idle)?;
                        // A thread that another polls for still polls now and then, since the leader may be this same
                        // thread, further up its stack.
                        for _ in (0..tuning::POLLS_PER_PAUSE)
                            .take_while(|_| follows && self.idle.follow())
                        {
                            if is_done() {
                                return Ok(());
                            }
                        }
                    } else if self.idle.takes_turns() {
                        self.take_turn(&wait, &mut clocked, events);
                        // Check before the next poll, since that may be `opal_progress`, which would yield again.
                        if is_done() {
                            return Ok(());
                        }
                    }
                }
            },
        );
        // Reset the count of empty polls, since what ended the wait need not have been an event on a lane.
        self.idle.count(1);
        profile::stop_waiting();
        outcome
    }

    /// The short form of [`Self::wait`], for a wait that cannot fail and that only a message or a credit can end.
    #[inline(always)]
    pub fn wait_until(&self, reason: Reason, is_done: impl FnMut() -> bool) {
        let _ = self.wait(reason.into(), is_done);
    }

    /// [`Self::wait_until`] for the request of a collective, which keeps a shared core as a blocking call would.
    #[inline(always)]
    pub fn wait_for_collective(&self, reason: Reason, is_done: impl FnMut() -> bool) {
        let is_last_on_core =
            self.takes_turns_with_ranks() && self.clients().any(|client| client.is_last_on_core());
        let _ = self.wait(Wait { is_last_on_core, ..reason.into() }, is_done);
    }

    /// Waits, for at most `connect_timeout`, until no message is left in a backlog. Messages in the rings outlive this
    /// process, but those in a backlog would be lost.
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

    /// Lets the components end their background work, while Open MPI can still carry its messages, and ends the
    /// deputy. Call this as MPI ends.
    pub fn finish_background_work(&self) {
        self.drain(|| self.clients().any(|client| client.has_background_work()));
        self.dismiss_deputy();
    }

    /// Notes traffic that went through another transport, so that a rank which is busy with that does not count as idle.
    #[inline(always)]
    pub fn note_activity(&self) {
        self.idle.count(1);
    }

    /// Whether a wait yields at once, since other ranks of the job need this core.
    pub fn takes_turns_with_ranks(&self) -> bool {
        self.idle.takes_turns_with_ranks()
    }

    /// Whether a wait spins on although other ranks share its core. The last of them to arrive does, for up to
    /// `yield_after`.
    fn keeps_core(&self, wait: &Wait<'_>, clocked: &mut Option<Clocked<'_>>) -> bool {
        wait.is_last_on_core && Clocked::of(clocked).since.elapsed() < self.settings.yield_after
    }

    /// What a wait on a shared core does after a poll that found `events`. It gives the core up, unless it has a reason
    /// to keep it.
    #[inline(never)]
    fn take_turn(&self, wait: &Wait<'_>, clocked: &mut Option<Clocked<'_>>, events: usize) {
        if events > 0 {
            // A message has arrived. Call `opal_progress` next, so that libnbc advances without waiting for more
            // yields.
            self.pace.hasten();
        } else if self.keeps_core(wait, clocked) {
            // Put off `opal_progress` too, since it yields where ranks outnumber the cores.
            self.pace.postpone();
            self.idle.count(1);
        } else if self.idle.is_contended() {
            // A yield would cost a time slice, so go on to a sleep, after Open MPI has had its progress.
            self.pace.hasten();
            self.idle.hasten_pause();
        } else {
            self.idle.give_turn();
        }
    }

    /// The slow part of a wait, which reads the clock: it checks the limit, looks for deaths, and rests if `is_idle`,
    /// which says that many polls in a row were empty. Returns whether another thread polls for this one.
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
            // A death is noticed only on a link, and asking for the link connects to the peer if need be.
            let is_lost = |peer: &PeerId| {
                self.node.link(*peer).err() == Some(Refusal::Gone) && self.has_lost(*peer)
            };
            if wait.depends_on.iter().any(is_lost) {
                return Err(Interrupted::PeerLost);
            }
        }
        if let Some(since) = self.time_wait(&mut state.times) {
            self.note_wait(since, wait.reason.call, |around, _| {
                match wait.describe.map(|it| it()) {
                    Some((need, are_known)) => Needs { are_known, ..Needs::one(need) },
                    None => around.needs_of(wait.reason.awaited),
                }
            });
        }
        if self.threading.is_multiple() && wait.limit.is_none() {
            if !state.long.get_or_insert_with(|| self.idle.add_long_waiter()).leads() {
                if self.idle.has_sleeper() {
                    self.rest(Rest::MaySleep, wait.waiters);
                }
                return Ok(true);
            }
            self.idle.yield_to_threads();
        }
        if self.lend_core(waited >= self.patience_with_peers(), is_idle) {
            return Ok(false);
        }
        if is_idle {
            self.rest(Rest::MaySleep, wait.waiters);
        } else if self.idle.takes_turns() {
            self.take_turn(wait, clocked, 0);
        }
        Ok(false)
    }

    /// Yields or sleeps after many empty polls from `opal_progress`, as far as the MPI call that is running allows.
    #[cold]
    pub(crate) fn rest_in_open_mpi(&self) {
        let caller = Caller::current();
        self.note_pause_in_open_mpi(caller);
        if caller != Caller::OwnWait
            && self.lend_core(self.idle.has_lasted(self.patience_with_peers()), true)
        {
            return;
        }
        match caller {
            Caller::OpenMpiWait => self.rest(Rest::MaySleep, None),
            // The program may have work to do, so a test yields only to other ranks. A yield to any other process would
            // cost it a time slice.
            Caller::Test if self.idle.is_needed_by_ranks(&self.node) => {
                self.rest(Rest::YieldOnly, None)
            }
            Caller::Test => {}
            // Our own wait called `opal_progress`. It knows what to be woken by, so it makes the pause itself, at its
            // next poll.
            Caller::OwnWait => self.idle.repeat_pause(),
        }
    }

    /// Yields or sleeps if that is due. Before a sleep it asks every component's peers, and `waiters` if given, to wake
    /// this rank.
    fn rest(&self, rest: Rest, waiters: Option<&Waiters<Words>>) {
        // This publishes our core, so that a rank which only tests on the same core learns that it must yield.
        self.idle.is_needed_by_ranks(&self.node);
        let may_sleep = || {
            if rest == Rest::YieldOnly || self.hooks.get().is_none() || !self.peers.are_all() {
                return false;
            }
            let is_ready = waiters.is_none_or(|waiters| self.node.enlist(waiters))
                & self.one_sided.prepare_to_sleep();
            self.clients().fold(is_ready, |is_ready, client| client.prepare_to_sleep() && is_ready)
        };
        let paused = self.idle.pause(&self.node, may_sleep);
        if paused != Paused::No {
            self.one_sided.sweep();
        }
        // A rank may poll just a few times between two sleeps, and so cannot wait for its rings' turns to come.
        if paused == Paused::Unwoken {
            self.one_sided.sweep_replies();
            self.clients().for_each(|client| client.sweep());
        }
    }
}

impl Clocked<'_> {
    /// The state of the wait, whose clock starts at the first call of this.
    fn of(clocked: &mut Option<Self>) -> &mut Self {
        clocked.get_or_insert_with(|| Self {
            since: Instant::now(),
            next_death_check: DEATH_CHECK_INTERVAL,
            times: [0; _],
            long: None,
        })
    }
}
