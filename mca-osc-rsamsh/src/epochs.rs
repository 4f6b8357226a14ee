//! Tracks which epochs this rank has open on one window, and which calls they allow. This is only bookkeeping: the
//! waiting and the shared locks are in `window`.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use runtime::{OptionalLock, Threading};
use shm::LockMode;

use crate::error::{Error, Result};

// These flags say which epochs are open. They are set in `Epochs::all` for every target, or in `Epochs::each` for one.
const FENCED: u8 = 1;
const LOCKED: u8 = 2;
const STARTED: u8 = 4;
/// The target is in the group of an `MPI_Win_start`, and its `MPI_Win_post` has not been seen yet.
const AWAITED: u8 = 16;
/// Calls are allowed without an epoch. Allocated and shared windows have this flag, since Open MPI's own components
/// allow such calls on them.
const LENIENT: u8 = 8;

/// When a put, a get or an accumulate on a target may proceed.
#[derive(Debug, PartialEq, Eq)]
pub enum Permission {
    Open,
    /// The call must first wait until the target has posted [`Epochs::posts_expected`] times.
    AfterPost,
}

/// The mode in which a passive-target epoch holds its target's lock. It is `None` if no lock is needed: under
/// `MPI_MODE_NOCHECK`, or for an `MPI_Win_lock` inside `MPI_Win_lock_all`.
pub type HeldLock = Option<LockMode>;

/// This rank's epochs on one target.
#[derive(Clone, Default)]
struct TargetEpochs {
    /// The number of open `MPI_Win_lock` calls on the target. It exceeds 1 only inside `MPI_Win_lock_all`.
    depth: usize,
    held: HeldLock,
    posts_expected: u64,
}

#[derive(Default)]
struct State {
    targets: Vec<TargetEpochs>,
    /// The number of open `MPI_Win_lock` calls on all targets together.
    locks: usize,
    /// This is `Some` inside `MPI_Win_lock_all`.
    all: Option<HeldLock>,
    /// The targets of the open `MPI_Win_start`.
    started: Option<Vec<usize>>,
    /// An `MPI_Win_post` has not been ended by a wait or a test yet.
    is_exposed: bool,
    completes_expected: u64,
}

/// The epochs of one window. Data calls and flushes read only the atomic flags, so they take no lock. The flags change
/// only while `state` is locked.
pub struct Epochs {
    all: AtomicU8,
    each: Box<[AtomicU8]>,
    state: OptionalLock<State>,
}

fn change(flags: &AtomicU8, cleared: u8, set: u8) {
    flags.store(flags.load(Relaxed) & !cleared | set, Relaxed);
}

impl State {
    fn is_passive(&self) -> bool {
        self.locks > 0 || self.all.is_some()
    }
}

impl Epochs {
    pub fn new(threading: Threading, ranks: usize, is_lenient: bool) -> Self {
        let state = State { targets: vec![TargetEpochs::default(); ranks], ..State::default() };
        Self {
            all: AtomicU8::new(if is_lenient { LENIENT } else { 0 }),
            each: (0..ranks).map(|_| AtomicU8::new(0)).collect(),
            state: OptionalLock::new(threading, state),
        }
    }

    fn flags(&self, rank: usize) -> Result<u8> {
        Ok(self.all.load(Relaxed) | self.each.get(rank).ok_or(Error::Rank)?.load(Relaxed))
    }

    fn is_lenient(&self) -> bool {
        self.all.load(Relaxed) & LENIENT != 0
    }

    /// Checks that some epoch allows a data call on `rank`.
    #[inline(always)]
    pub fn access(&self, rank: usize) -> Result<Permission> {
        match self.flags(rank)? {
            0 => Err(Error::Sync),
            flags => {
                Ok(if flags & AWAITED == 0 { Permission::Open } else { Permission::AfterPost })
            }
        }
    }

    /// Whether [`Self::access`] would return `Permission::Open`. The fast path uses this cheaper test.
    pub fn is_open(&self, rank: usize) -> bool {
        // `AWAITED` is the highest flag, so one range test finds that some flag is set and `AWAITED` is not.
        self.flags(rank).is_ok_and(|flags| (1..AWAITED).contains(&flags))
    }

    /// Whether the epoch on `rank` is an active-target one. Such a target is likely to read what is put as soon as the
    /// epoch ends.
    pub fn is_active(&self, rank: usize) -> bool {
        self.flags(rank).is_ok_and(|flags| flags & (FENCED | STARTED) != 0 && flags & LOCKED == 0)
    }

    pub fn check_flush(&self, rank: usize) -> Result {
        Error::Sync.unless(self.flags(rank)? & (LOCKED | LENIENT) != 0)
    }

    #[inline(always)]
    pub fn check_flush_all(&self) -> Result {
        Error::Sync.unless(
            self.all.load(Relaxed) & (LOCKED | LENIENT) != 0 || self.state.lock().is_passive(),
        )
    }

    /// Records an `MPI_Win_fence`, which `opens` a new epoch unless it has `MPI_MODE_NOSUCCEED`.
    pub fn fence(&self, opens: bool) -> Result {
        let state = self.state.lock();
        Error::Sync
            .unless(self.is_lenient() || !(state.is_passive() || state.started.is_some()))?;
        change(&self.all, FENCED, if opens { FENCED } else { 0 });
        Ok(())
    }

    /// Records an `MPI_Win_lock` on `rank`, and returns the lock that the caller must acquire. `is_checked` is false
    /// under `MPI_MODE_NOCHECK`.
    #[inline(always)]
    pub fn lock(&self, rank: usize, mode: LockMode, is_checked: bool) -> Result<HeldLock> {
        let state = &mut *self.state.lock();
        let target = state.targets.get_mut(rank).ok_or(Error::Rank)?;
        let is_allowed =
            if state.all.is_some() { mode == LockMode::Shared } else { target.depth == 0 };
        Error::Sync.unless(is_allowed && state.started.is_none())?;
        (target.depth, state.locks) = (target.depth + 1, state.locks + 1);
        target.held = (is_checked && state.all.is_none()).then_some(mode);
        change(&self.each[rank], 0, LOCKED);
        Ok(target.held)
    }

    /// Records an `MPI_Win_unlock` on `rank`, and returns the lock that the caller must release.
    #[inline(always)]
    pub fn unlock(&self, rank: usize) -> Result<HeldLock> {
        let state = &mut *self.state.lock();
        let target = state.targets.get_mut(rank).ok_or(Error::Rank)?;
        target.depth = target.depth.checked_sub(1).ok_or(Error::Sync)?;
        state.locks -= 1;
        change(&self.each[rank], if target.depth == 0 { LOCKED } else { 0 }, 0);
        Ok(target.held.take())
    }

    /// Records an `MPI_Win_lock_all`, and returns the lock that the caller must acquire on every rank.
    pub fn lock_all(&self, is_checked: bool) -> Result<HeldLock> {
        let state = &mut *self.state.lock();
        Error::Sync.unless(!state.is_passive() && state.started.is_none())?;
        change(&self.all, 0, LOCKED);
        Ok(*state.all.insert(is_checked.then_some(LockMode::Shared)))
    }

    /// Records an `MPI_Win_unlock_all`, and returns the lock that the caller must release on every rank.
    pub fn unlock_all(&self) -> Result<HeldLock> {
        let state = &mut *self.state.lock();
        change(&self.all, LOCKED, 0);
        state.all.take().ok_or(Error::Sync)
    }

    /// Records an `MPI_Win_start`. Under `MPI_MODE_NOCHECK` the targets signal no post, so none is expected.
    pub fn start(&self, targets: Vec<usize>, is_checked: bool) -> Result {
        let state = &mut *self.state.lock();
        Error::Sync.unless(!state.is_passive() && state.started.is_none())?;
        for &rank in &targets {
            state.targets[rank].posts_expected += u64::from(is_checked);
            change(&self.each[rank], 0, if is_checked { STARTED | AWAITED } else { STARTED });
        }
        state.started = Some(targets);
        Ok(())
    }

    /// The number of posts by `rank` that match all of this rank's starts so far. The count of posts is never reset.
    pub fn posts_expected(&self, rank: usize) -> u64 {
        self.state.lock().targets[rank].posts_expected
    }

    /// Records that the post of `rank` has arrived, so that data calls on it may take the fast path.
    pub fn note_post(&self, rank: usize) {
        let _state = self.state.lock();
        change(&self.each[rank], AWAITED, 0);
    }

    /// Records an `MPI_Win_complete`, and returns the targets that the caller must signal.
    pub fn complete(&self) -> Result<Vec<usize>> {
        let state = &mut *self.state.lock();
        let targets = state.started.take().ok_or(Error::Sync)?;
        targets.iter().for_each(|rank| change(&self.each[*rank], STARTED | AWAITED, 0));
        Ok(targets)
    }

    pub fn post(&self, origins: usize) -> Result {
        let state = &mut *self.state.lock();
        Error::Sync.unless(!std::mem::replace(&mut state.is_exposed, true))?;
        state.completes_expected += origins as u64;
        Ok(())
    }

    /// The value that this rank's count of completes must reach to end the open exposure epoch. That count is never
    /// reset, so the value includes all earlier epochs.
    pub fn completes_expected(&self) -> Result<u64> {
        let state = self.state.lock();
        Error::Sync.unless(state.is_exposed).map(|()| state.completes_expected)
    }

    pub fn end_exposure(&self) {
        self.state.lock().is_exposed = false;
    }
}

#[cfg(test)]
mod tests {
    use LockMode::*;

    use super::*;

    fn epochs() -> Epochs {
        Epochs::new(Threading::multiple(), 3, false)
    }

    #[test]
    fn a_target_is_active_between_fences_but_not_under_a_lock() {
        let epochs = Epochs::new(Threading::multiple(), 2, true);
        let active = || [0, 1].map(|rank| epochs.is_active(rank));
        assert_eq!(active(), [false, false]);
        epochs.fence(true).unwrap();
        assert_eq!(active(), [true, true]);
        epochs.lock(1, Shared, true).unwrap();
        assert!(!active()[1]);
    }

    #[test]
    fn data_calls_and_flushes_need_their_epoch() {
        let epochs = epochs();
        assert_eq!((epochs.access(0), epochs.access(3)), (Err(Error::Sync), Err(Error::Rank)));
        epochs.fence(true).unwrap();
        assert_eq!(
            (epochs.access(0), epochs.check_flush(0)),
            (Ok(Permission::Open), Err(Error::Sync))
        );
        epochs.fence(false).unwrap();
        assert_eq!(epochs.lock(1, Exclusive, true), Ok(Some(Exclusive)));
        assert_eq!([0, 1].map(|rank| epochs.check_flush(rank)), [Err(Error::Sync), Ok(())]);
        assert_eq!((epochs.check_flush_all(), epochs.fence(true)), (Ok(()), Err(Error::Sync)));
        assert_eq!([(); 2].map(|()| epochs.unlock(1)), [Ok(Some(Exclusive)), Err(Error::Sync)]);
        assert_eq!(
            (epochs.access(1), epochs.check_flush_all()),
            (Err(Error::Sync), Err(Error::Sync))
        );
    }

    #[test]
    fn a_shared_lock_inside_a_lock_of_all_takes_nothing() {
        let epochs = epochs();
        assert_eq!(
            [true; 2].map(|is_checked| epochs.lock_all(is_checked)),
            [Ok(Some(Shared)), Err(Error::Sync)]
        );
        assert_eq!(
            [Shared, Exclusive].map(|mode| epochs.lock(2, mode, true)),
            [Ok(None), Err(Error::Sync)]
        );
        assert_eq!((epochs.unlock(2), epochs.access(2)), (Ok(None), Ok(Permission::Open)));
        assert_eq!([(); 2].map(|()| epochs.unlock_all()), [Ok(Some(Shared)), Err(Error::Sync)]);
    }

    #[test]
    fn only_checked_starts_expect_a_post() {
        let epochs = epochs();
        for (is_checked, access, posts) in [
            (true, Permission::AfterPost, 1),
            (false, Permission::Open, 1),
            (true, Permission::AfterPost, 2),
        ] {
            epochs.start(vec![2], is_checked).unwrap();
            assert_eq!(
                (epochs.access(2), epochs.access(1), epochs.posts_expected(2)),
                (Ok(access), Err(Error::Sync), posts)
            );
            assert_eq!([(); 2].map(|()| epochs.complete()), [Ok(vec![2]), Err(Error::Sync)]);
        }
    }
}
