//! Saying why a window waits, and on whom it depends.

use runtime::{Awaited, Detail, Reason, Wait};
use shm::{Waiters, Words};

use super::Window;
use crate::control::Count;
use crate::error::{Error, Result};

impl Window {
    /// The reason for waiting in `call` for the member `rank`, or for any.
    #[inline(always)]
    pub(super) fn reason(&self, call: &'static str, rank: Option<usize>, detail: Detail) -> Reason {
        let peer = rank.map_or(Awaited::Anyone, |rank| Awaited::Rank(rank as i32));
        Reason { call, communicator: Some(self.context), peer, detail }
    }

    /// Waits until `is_done`, or until any member is lost, since that one may hold a lock or owe a signal.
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

    /// Waits until one of this rank's own counts has reached `least`, by the doing of `rank` or of any member.
    #[inline(always)]
    pub(super) fn wait_for_count(
        &self,
        call: &'static str,
        rank: Option<usize>,
        count: Count<'_>,
        least: u64,
    ) -> Result {
        let reason = self.reason(call, rank, Detail::Epoch(least));
        self.wait(reason, Some(&self.control.count_waiters), || count.get() >= least)
    }
}
