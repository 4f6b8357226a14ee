//! `MPI_Win_lock` and its kin. An origin takes the lock in its target's control block itself, so the target need not
//! take part.

use std::cell::LazyCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use opal::window::Win;
use policy::tuning;
use shm::{Holder, LockMode, LockRequest};

use super::Window;
use super::waiting::Awaited;
use crate::control::Control;
use crate::error::{Error, Result};

impl Window {
    /// Takes the lock of `rank` in `mode`, and waits for it if need be.
    #[inline(always)]
    fn acquire(&self, rank: usize, mode: LockMode) -> Result {
        let control = &self.view(rank)?.control;
        let holder = match control.window_lock().request(mode) {
            Ok(holder) => holder,
            Err(request) => self.wait_for_lock(rank, control, mode, request)?,
        };
        control.hold_of(self.rank).store(mode as u8 + 1, Relaxed);
        self.members[rank].is_held_as_guest.store(holder == Holder::Guest, Relaxed);
        self.runtime.keep_moving();
        Ok(())
    }

    /// Waits until `request` is granted. A grant can let another waiter go on too, so the others are woken afterwards.
    #[inline(never)]
    fn wait_for_lock(
        &self,
        rank: usize,
        control: &Control,
        mode: LockMode,
        mut request: LockRequest,
    ) -> Result<Holder> {
        let (since, mut holder) = (LazyCell::new(Instant::now), None);
        let has_waited = |periods| since.elapsed() > periods * tuning::READER_DEFERS_FOR;
        self.wait(
            "MPI_Win_lock",
            Awaited::Lock(rank, control, mode),
            Some(&control.lock_waiters),
            || {
                holder = control.window_lock().retry(&mut request, has_waited);
                holder.is_some()
            },
        )?;
        self.runtime.node.wake(&control.lock_waiters);
        Ok(holder.expect("the wait in MPI_Win_lock ended without the lock"))
    }

    #[inline(always)]
    fn release(&self, rank: usize, mode: LockMode) -> Result {
        let control = &self.view(rank)?.control;
        control.hold_of(self.rank).store(0, Relaxed);
        control.window_lock().release(match mode {
            LockMode::Exclusive => Holder::Writer,
            LockMode::Shared if self.members[rank].is_held_as_guest.load(Relaxed) => Holder::Guest,
            LockMode::Shared => Holder::Regular,
        });
        self.runtime.node.wake(&control.lock_waiters);
        Ok(())
    }

    pub fn lock(&self, win: Win, rank: usize, mode: LockMode, is_checked: bool) -> Result {
        Error::Sync.unless(!win.has_no_locks())?;
        let Some(mode) = self.epochs.lock(rank, mode, is_checked)? else { return Ok(()) };
        self.acquire(rank, mode).inspect_err(|_| _ = self.epochs.unlock(rank))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        let held = self.epochs.unlock(rank)?;
        let outcome = self.finish(rank).and(held.map_or(Ok(()), |mode| self.release(rank, mode)));
        self.sync();
        outcome
    }

    /// Takes every rank's lock in rank order, so that two such calls cannot wait for each other. If one lock fails,
    /// those already taken are released.
    pub fn lock_all(&self, win: Win, is_checked: bool) -> Result {
        Error::Sync.unless(!win.has_no_locks())?;
        let Some(mode) = self.epochs.lock_all(is_checked)? else { return Ok(()) };
        (0..self.members.len()).try_for_each(|rank| {
            self.acquire(rank, mode).inspect_err(|_| {
                let _ = self.epochs.unlock_all().and(self.release_up_to(rank, mode));
            })
        })
    }

    fn release_up_to(&self, end: usize, mode: LockMode) -> Result {
        (0..end).try_for_each(|rank| self.release(rank, mode))
    }

    pub fn unlock_all(&self) -> Result {
        let held = self.epochs.unlock_all()?;
        let outcome = self
            .finish_all()
            .and(held.map_or(Ok(()), |mode| self.release_up_to(self.members.len(), mode)));
        self.sync();
        outcome
    }
}
