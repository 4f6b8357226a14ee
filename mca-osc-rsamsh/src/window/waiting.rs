//! A window's waits. Each tells the runtime what it waits for, and fails if a member of the window dies.

use runtime::{Awaited, Detail, Reason, Wait};
use shm::{Waiters, Words};

use super::Window;
use crate::control::Signal;
use crate::error::{Error, Result};

impl Window {
    /// Describes a wait in `call` for the runtime. `rank` is the awaited member, or `None` for any.
    #[inline(always)]
    pub(super) fn reason(&self, call: &'static str, rank: Option<usize>, detail: Detail) -> Reason {
        let peer = rank.map_or(Awaited::Anyone, |rank| Awaited::Rank(rank as i32));
        Reason { call, communicator: Some(self.context), peer, detail }
    }

    /// Waits until `is_done`. It fails if any member is lost, since that member may hold a lock or owe a signal. If
    /// this rank sleeps, it enlists in `waiters` to be woken.
    #[inline(always)]
    pub(super) fn wait(
        &self,
        reason: Reason,
        waiters: Option<&Waiters<Words>>,
        is_done: impl FnMut() -> bool,
    ) -> Result {
        let wait = Wait { waiters, depends_on: &self.peers, ..reason.into() };
        self.runtime.wait(wait, is_done).map_err(|_| Error::ProcessFailed)
    }

    /// Waits until `signal`, in this rank's control block, has reached `least`. `rank` is the member that raises it, or
    /// `None` if several do.
    #[inline(always)]
    pub(super) fn wait_for_signal(
        &self,
        call: &'static str,
        rank: Option<usize>,
        signal: Signal<'_>,
        least: u64,
    ) -> Result {
        let reason = self.reason(call, rank, Detail::Epoch(least));
        self.wait(reason, Some(&self.control.signal_waiters), || signal.get() >= least)
    }
}
