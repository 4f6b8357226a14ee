//! Fences; post, start, complete and wait; locks; and flushes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use opal::window::Win;
use shm::LockMode;

use super::{Member, Window};
use crate::control::{Lock, rounds};
use crate::error::{Error, Result};

impl Window {
    /// Waits for the operations on `rank` to take effect, or unless `IS_REMOTE`, only to let go of their buffers.
    #[inline(always)]
    fn wait_for_operations<const IS_REMOTE: bool>(&self, rank: usize) -> Result {
        let Member { peer, is_shipped_to, .. } = &self.members[rank];
        match is_shipped_to.load(Relaxed) {
            false => Ok(()),
            true if IS_REMOTE => self.shipping.flush(self.runtime, *peer),
            true => self.shipping.flush_locally(self.runtime, *peer),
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
    pub(super) fn barrier(&self) -> Result {
        let (number, ranks) = (self.barriers.load(Relaxed) + 1, self.members.len());
        self.barriers.store(number, Relaxed);
        (0..rounds(ranks)).try_for_each(|round| {
            let next = (self.rank + (1 << round)) % ranks;
            self.signal(next, self.reach(next)?.control.round(round));
            self.wait_for_count(self.control.round(round), number)
        })
    }

    pub fn fence(&self, opens: bool) -> Result {
        self.epochs.fence(opens)?;
        if opens {
            self.control.note_exposure();
        }
        self.finish_all().and(self.barrier())
    }

    pub fn post(&self, origins: &[usize], is_checked: bool) -> Result {
        self.epochs.post(origins.len())?;
        self.control.note_exposure();
        for &origin in origins.iter().filter(|_| is_checked) {
            self.signal(origin, self.reach(origin)?.control.posts(self.rank));
        }
        Ok(())
    }

    /// Each target's post is waited for only when that is first needed.
    pub fn start(&self, targets: Vec<usize>, is_checked: bool) -> Result {
        self.epochs.start(targets, is_checked)
    }

    #[cold]
    pub(super) fn wait_for_post(&self, target: usize) -> Result {
        self.wait_for_count(self.control.posts(target), self.epochs.posts_expected(target))?;
        self.epochs.note_post(target);
        Ok(())
    }

    pub fn complete(&self) -> Result {
        let complete = |target| {
            self.wait_for_post(target).and(self.finish(target))?;
            self.signal(target, self.reach(target)?.control.completes());
            Ok(())
        };
        self.epochs.complete()?.into_iter().map(complete).fold(Ok(()), Result::and)
    }

    pub fn wait_for_completes(&self) -> Result {
        let outcome =
            self.wait_for_count(self.control.completes(), self.epochs.completes_expected()?);
        self.epochs.end_exposure();
        outcome
    }

    pub fn test_completes(&self) -> Result<bool> {
        let is_over = self.control.completes().get() >= self.epochs.completes_expected()?;
        if is_over {
            self.epochs.end_exposure()
        } else {
            opal::progress::run()
        }
        Ok(is_over)
    }

    #[inline(always)]
    pub(super) fn acquire(&self, rank: usize, which: Lock, mode: LockMode) -> Result {
        let control = &self.reach(rank)?.control;
        let lock = control.lock(which);
        let ticket = lock.request(mode);
        self.wait(
            &lock.releases(),
            || lock.admits(ticket),
            |is_waiting| control.set_waiting(self.rank, is_waiting),
        )
    }

    #[inline(always)]
    pub(super) fn release(&self, rank: usize, which: Lock, mode: LockMode) -> Result {
        let control = &self.reach(rank)?.control;
        if control.lock(which).release(mode) {
            let waiters =
                self.members.iter().enumerate().filter(|(rank, _)| control.is_waiting(*rank));
            waiters.for_each(|(_, member)| self.runtime.node.wake(member.peer));
        }
        Ok(())
    }

    pub fn lock(&self, win: Win, rank: usize, mode: LockMode, is_checked: bool) -> Result {
        Error::Sync.unless(!win.has_no_locks())?;
        let Some(mode) = self.epochs.lock(rank, mode, is_checked)? else { return Ok(()) };
        self.acquire(rank, Lock::Window, mode).inspect_err(|_| _ = self.epochs.unlock(rank))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        let taken = self.epochs.unlock(rank)?;
        let outcome = self
            .finish(rank)
            .and(taken.map_or(Ok(()), |mode| self.release(rank, Lock::Window, mode)));
        self.sync();
        outcome
    }

    /// In the order of the ranks, so that two such calls cannot wait for each other.
    pub fn lock_all(&self, win: Win, is_checked: bool) -> Result {
        Error::Sync.unless(!win.has_no_locks())?;
        let Some(mode) = self.epochs.lock_all(is_checked)? else { return Ok(()) };
        (0..self.members.len()).try_for_each(|rank| {
            self.acquire(rank, Lock::Window, mode).inspect_err(|_| {
                let _ = self.epochs.unlock_all().and(self.release_up_to(rank, mode));
            })
        })
    }

    fn release_up_to(&self, end: usize, mode: LockMode) -> Result {
        (0..end).try_for_each(|rank| self.release(rank, Lock::Window, mode))
    }

    pub fn unlock_all(&self) -> Result {
        let taken = self.epochs.unlock_all()?;
        let outcome = self
            .finish_all()
            .and(taken.map_or(Ok(()), |mode| self.release_up_to(self.members.len(), mode)));
        self.sync();
        outcome
    }

    /// Programs store a flag, call this or a flush, and then load another.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.poll_now_and_then();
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
            self.poll_now_and_then()
        }
        Ok(())
    }
}
