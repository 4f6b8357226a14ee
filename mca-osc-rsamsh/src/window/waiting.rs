//! Waiting for other members, and noticing that one has died.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use shm::{EventCount, Refusal, Words};

use super::Window;
use crate::error::{Error, Result};

const POLLS_PER_LOOK: u32 = 256;
/// A wait that has lasted this long connects to all members, since only a link tells of a death.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// So many of the calls that a program may spin on run Open MPI's progress once.
const CALLS_PER_PROGRESS: u32 = 32;

impl Window {
    /// Waits for a condition that changes with `count`. `announce` says whether this rank is to be woken by name.
    #[inline(always)]
    pub(super) fn wait(
        &self,
        count: &EventCount<'_, Words>,
        is_done: impl Fn() -> bool,
        announce: impl Fn(bool),
    ) -> Result {
        if is_done() || self.runtime.wait_awake(&is_done) {
            return Ok(());
        }
        announce(true);
        let outcome = count.enlisted(|| self.poll_until(is_done));
        announce(false);
        outcome
    }

    /// Waits until one of this rank's own counts has reached `least`.
    #[inline(always)]
    pub(super) fn wait_for_count(&self, count: EventCount<'_, Words>, least: u64) -> Result {
        self.wait(&count, || count.get() >= least, drop)
    }

    /// Advances a count of `rank`, which that may be waiting for.
    #[inline(always)]
    pub(super) fn signal(&self, rank: usize, count: EventCount<'_, Words>) {
        if count.advance(1) {
            self.runtime.node.wake(self.members[rank].peer);
        }
    }

    /// Makes progress until `is_done`, which is not called again once it holds, or until a member is lost.
    #[inline(never)]
    pub(super) fn poll_until(&self, mut is_done: impl FnMut() -> bool) -> Result {
        let (mut polls, mut last_check, mut outcome) = (0_u32, None, Ok(()));
        self.runtime.wait_until(|| {
            if is_done() {
                return true;
            }
            polls = polls.wrapping_add(1);
            if polls.is_multiple_of(POLLS_PER_LOOK)
                && last_check.get_or_insert_with(Instant::now).elapsed() > CHECK_INTERVAL
            {
                (last_check, outcome) = (None, self.check_members());
            }
            outcome.is_err()
        });
        outcome
    }

    fn check_members(&self) -> Result {
        let is_lost = |peer| {
            self.runtime.node.link(peer).err() == Some(Refusal::Gone) && self.runtime.has_lost(peer)
        };
        Error::ProcessFailed.unless(!self.members.iter().any(|member| is_lost(member.peer)))
    }

    /// For a call that need not wait. A peer may need this rank's messages to move while the program spins on it.
    #[inline(always)]
    pub(super) fn poll_now_and_then(&self) {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if polls.is_multiple_of(CALLS_PER_PROGRESS) {
            opal::progress::run();
        }
    }
}
