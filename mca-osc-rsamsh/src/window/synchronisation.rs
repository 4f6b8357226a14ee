//! Active-target synchronisation (fence, and post, start, complete and wait), and the flushes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};

use runtime::Reason;

use super::waiting::Awaited;
use super::{Member, Window};
use crate::control::rounds;
use crate::error::Result;

/// Adds 1 to a count that one thread at a time changes, and returns the sum.
fn count(count: &AtomicU8) -> u8 {
    let sum = count.load(Relaxed).wrapping_add(1);
    count.store(sum, Relaxed);
    sum
}

impl Window {
    /// Waits until the operations shipped to `rank` have taken effect. Without `IS_REMOTE`, it waits only until their
    /// origin buffers are free. Operations on mapped memory were complete when they were issued.
    #[inline(always)]
    fn wait_for_operations<const IS_REMOTE: bool>(&self, rank: usize) -> Result {
        let Member { peer, is_shipped_to, .. } = &self.members[rank];
        // Flushes, unlocks, fences and completes all wait here, so the reason names no single MPI call.
        let reason = move || self.runtime.reason_for("the completion of one-sided calls", *peer);
        match is_shipped_to.load(Relaxed) {
            false => Ok(()),
            true if IS_REMOTE => self.shipping.flush(self.runtime, *peer, reason),
            true => self.shipping.flush_locally(self.runtime, *peer, reason),
        }
    }

    /// Waits for the operations on every member. It goes on after an error, so that operations on living members are
    /// complete even if another has died.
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

    /// A dissemination barrier: in round `r`, each rank signals the rank `2^r` after it and waits for the rank `2^r`
    /// before it. Once a rank has left, every signal to it has arrived, so it may free its control block.
    pub(super) fn barrier(&self, call: &'static str) -> Result {
        let (number, ranks) = (self.barriers.load(Relaxed) + 1, self.members.len());
        self.barriers.store(number, Relaxed);
        (0..rounds(ranks)).try_for_each(|round| {
            let next = (self.rank + (1 << round)) % ranks;
            let previous = (self.rank + ranks - (1 << round)) % ranks;
            self.view(next)?.control.round(round).raise(&self.runtime.node);
            self.wait_for_signal(
                call,
                Awaited::Barrier(previous),
                self.control.round(round),
                number,
            )
        })
    }

    /// Completes this rank's operations and meets the other members in a barrier. Like `MPI_Barrier`, it also delivers
    /// the messages that members sent each other before it.
    pub fn fence(&self, opens: bool) -> Result {
        self.epochs.fence(opens)?;
        if opens {
            self.control.note_exposure();
        }
        const CALL: &str = "MPI_Win_fence";
        self.runtime.send_queued(|| Reason::of(CALL), |peer| self.peers.contains(&peer));
        let outcome = self.finish_all().and(self.barrier(CALL));
        self.runtime.catch_up();
        outcome
    }

    pub fn post(&self, origins: &[usize], is_checked: bool) -> Result {
        self.epochs.post(origins.len())?;
        self.control.note_exposure();
        origins.iter().for_each(|origin| _ = count(&self.members[*origin].posts));
        for &origin in origins.iter().filter(|_| is_checked) {
            self.view(origin)?.control.posts(self.rank).raise(&self.runtime.node);
        }
        Ok(())
    }

    /// Opens an access epoch without waiting. A target's post is awaited by the first data call on it, or by
    /// `complete`.
    pub fn start(&self, targets: Vec<usize>, is_checked: bool) -> Result {
        self.epochs.start(targets, is_checked)
    }

    #[cold]
    pub(super) fn wait_for_post(&self, target: usize) -> Result {
        let posts = self.epochs.posts_expected(target);
        self.wait_for_signal(
            "an epoch of MPI_Win_start",
            Awaited::Post(target),
            self.control.posts(target),
            posts,
        )?;
        self.epochs.note_post(target);
        Ok(())
    }

    /// Ends an access epoch. It waits for each target's post even if nothing was sent there, since an early signal
    /// would be counted towards that target's previous epoch.
    pub fn complete(&self) -> Result {
        let complete = |target| {
            self.wait_for_post(target).and(self.finish(target))?;
            let control = &self.view(target)?.control;
            control.completes_of(self.rank).store(count(&self.members[target].completes), Relaxed);
            control.completes().raise(&self.runtime.node);
            Ok(())
        };
        self.epochs.complete()?.into_iter().map(complete).fold(Ok(()), Result::and)
    }

    pub fn wait_for_completes(&self) -> Result {
        let outcome = self.wait_for_signal(
            "MPI_Win_wait",
            Awaited::Completes,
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

    /// `MPI_Win_sync`. The fence is sequentially consistent because programs store a flag, call this or a flush, and
    /// then load another rank's flag.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.runtime.keep_serving();
    }

    /// Flushes the operations on `rank`, or on all targets if it is `None`. Without `IS_REMOTE` it is a local flush,
    /// which waits only until the origin's buffers are free.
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
