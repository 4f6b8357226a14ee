//! Fences; post, start, complete and wait; and flushes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use runtime::Detail;

use super::{Member, Window};
use crate::control::rounds;
use crate::error::Result;

impl Window {
    /// Waits for the operations on `rank` to take effect, or unless `IS_REMOTE`, only to let go of their buffers.
    #[inline(always)]
    fn wait_for_operations<const IS_REMOTE: bool>(&self, rank: usize) -> Result {
        let Member { peer, is_shipped_to, .. } = &self.members[rank];
        // Flushes, unlocks, fences and completes all end here.
        let reason = || self.reason("the completion of one-sided calls", Some(rank), Detail::None);
        match is_shipped_to.load(Relaxed) {
            false => Ok(()),
            true if IS_REMOTE => self.shipping.flush(self.runtime, *peer, reason),
            true => self.shipping.flush_locally(self.runtime, *peer, reason),
        }
    }

    /// It waits for the living even if some have died.
    #[inline(always)]
    fn wait_for_all_operations<const IS_REMOTE: bool>(&self) -> Result {
        let ranks = if self.has_shipped.load(Relaxed) { self.members.len() } else { 0 };
        (0..ranks).map(|rank| self.wait_for_operations::<IS_REMOTE>(rank)).fold(Ok(()), Result::and)
    }

    #[inline(always)]
    pub(super) fn finish(&self, rank: usize) -> Result {
        self.wait_for_operations::<true>(rank)
    }

    pub(super) fn finish_all(&self) -> Result {
        self.wait_for_all_operations::<true>()
    }

    /// In each round a rank signals the one that is twice as far on. Once it has heard of all, none writes to it.
    pub(super) fn barrier(&self, call: &'static str) -> Result {
        let (number, ranks) = (self.barriers.load(Relaxed) + 1, self.members.len());
        self.barriers.store(number, Relaxed);
        (0..rounds(ranks)).try_for_each(|round| {
            let next = (self.rank + (1 << round)) % ranks;
            let previous = (self.rank + ranks - (1 << round)) % ranks;
            self.reach(next)?.control.round(round).raise(&self.runtime.node);
            self.wait_for_count(call, Some(previous), self.control.round(round), number)
        })
    }

    pub fn fence(&self, opens: bool) -> Result {
        self.epochs.fence(opens)?;
        if opens {
            self.control.note_exposure();
        }
        const CALL: &str = "MPI_Win_fence";
        self.runtime.send_queued(
            || self.reason(CALL, None, Detail::None),
            |peer| self.peers.contains(&peer),
        );
        let outcome = self.finish_all().and(self.barrier(CALL));
        self.runtime.catch_up();
        outcome
    }

    pub fn post(&self, origins: &[usize], is_checked: bool) -> Result {
        self.epochs.post(origins.len())?;
        self.control.note_exposure();
        for &origin in origins.iter().filter(|_| is_checked) {
            self.reach(origin)?.control.posts(self.rank).raise(&self.runtime.node);
        }
        Ok(())
    }

    /// Each target's post is waited for only when that is first needed.
    pub fn start(&self, targets: Vec<usize>, is_checked: bool) -> Result {
        self.epochs.start(targets, is_checked)
    }

    #[cold]
    pub(super) fn wait_for_post(&self, target: usize) -> Result {
        let posts = self.epochs.posts_expected(target);
        self.wait_for_count(
            "an epoch of MPI_Win_start",
            Some(target),
            self.control.posts(target),
            posts,
        )?;
        self.epochs.note_post(target);
        Ok(())
    }

    pub fn complete(&self) -> Result {
        let complete = |target| {
            self.wait_for_post(target).and(self.finish(target))?;
            self.reach(target)?.control.completes().raise(&self.runtime.node);
            Ok(())
        };
        self.epochs.complete()?.into_iter().map(complete).fold(Ok(()), Result::and)
    }

    pub fn wait_for_completes(&self) -> Result {
        let outcome = self.wait_for_count(
            "MPI_Win_wait",
            None,
            self.control.completes(),
            self.epochs.completes_expected()?,
        );
        self.epochs.end_exposure();
        outcome
    }

    pub fn test_completes(&self) -> Result<bool> {
        let is_over = self.control.completes().get() >= self.epochs.completes_expected()?;
        if is_over {
            self.epochs.end_exposure();
            self.runtime.keep_moving()
        } else {
            opal::progress::run()
        }
        Ok(is_over)
    }

    /// Programs store a flag, call this or a flush, and then load another.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.runtime.keep_serving();
    }

    /// Of one target, or of all. Unless `IS_REMOTE`, only the origin's buffers must be free.
    #[inline(always)]
    pub fn flush<const IS_REMOTE: bool>(&self, rank: Option<usize>) -> Result {
        match rank {
            Some(rank) => self
                .epochs
                .check_flush(rank)
                .and_then(|()| self.wait_for_operations::<IS_REMOTE>(rank)),
            None => self
                .epochs
                .check_flush_all()
                .and_then(|()| self.wait_for_all_operations::<IS_REMOTE>()),
        }?;
        if IS_REMOTE {
            self.sync()
        } else {
            self.runtime.keep_serving()
        }
        Ok(())
    }
}
