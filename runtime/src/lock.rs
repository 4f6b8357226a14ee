//! Locks that cost no atomic instruction in a program that calls MPI from one thread at a time.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::bias::{is_biased, is_deputy, note_shared_locking};
use crate::primitives::{
    AtomicBool, AtomicUsize, light_fence, order_after_exchange, spin_loop, thread_number, yield_now,
};

/// Whether several threads may want a lock at once. It follows a flag, since a Session can turn threads on after
/// start-up.
#[derive(Clone, Copy)]
pub struct Threading(&'static Flag);

type Flag = std::sync::atomic::AtomicBool;

/// How many polls have found nothing since a component's state last changed. Once there are enough, `Shortcut` stops
/// asking the components.
pub static UNDISTURBED_POLLS: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(0);

/// Ends the shortcut for idle polls, since the next poll may find work although no message has come. Without threads,
/// taking any `OptionalLock` does this.
#[inline(always)]
pub fn disturb() {
    UNDISTURBED_POLLS.store(0, Relaxed);
}

impl Threading {
    /// For a lock that is always shared, as with the service thread.
    pub fn multiple() -> Self {
        static ALWAYS: Flag = Flag::new(true);
        Self(&ALWAYS)
    }

    /// # Safety
    /// Once set, `flag` must stay set, and it may be set only while no such lock is held. Until then, the caller must
    /// keep any two threads but the deputy from using such a lock at the same time.
    pub unsafe fn while_set(flag: &'static Flag) -> Self {
        Self(flag)
    }

    pub fn is_multiple(self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A spin lock that uses an atomic instruction only with threads, or while the deputy is about (`bias.rs`). It marks
/// itself as held in any case, so that a callback which re-enters finds it locked and cannot get a second `&mut T`.
pub struct OptionalLock<T> {
    is_locked: AtomicBool,
    /// Without threads, the deputy holds the lock by a word of its own. A plain store to `is_locked` may come late, from
    /// a rank that has yet to see the bias end.
    is_with_deputy: AtomicBool,
    threading: Threading,
    value: UnsafeCell<T>,
}

// SAFETY: only a `Guard` reaches the value, and `try_lock` makes one at a time. The plain way is open to one thread, by
// the promise of `Threading::while_set`, and the deputy's `membarrier` either shuts it or shows that it was taken.
unsafe impl<T: Send> Sync for OptionalLock<T> {}

/// Gives access to the value of an [`OptionalLock`], and unlocks it when dropped, by clearing the word that it took.
pub struct Guard<'a, T>(&'a OptionalLock<T>, &'a AtomicBool, PhantomData<&'a mut T>);

impl<T> OptionalLock<T> {
    pub fn new(threading: Threading, value: T) -> Self {
        let [is_locked, is_with_deputy] = [false; 2].map(AtomicBool::new);
        Self { is_locked, is_with_deputy, threading, value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if self.is_locked.load(Relaxed) {
            return None;
        }
        let word = if self.threading.is_multiple() {
            Self::take(&self.is_locked, &self.is_with_deputy)?
        } else if self.take_plainly() {
            &self.is_locked
        } else {
            self.take_beside_deputy()?
        };
        Some(Guard(self, word, PhantomData))
    }

    #[inline(always)]
    fn take_plainly(&self) -> bool {
        disturb();
        if !is_biased() {
            return false;
        }
        self.is_locked.store(true, Relaxed);
        light_fence();
        is_biased() || {
            self.is_locked.store(false, Release);
            false
        }
    }

    #[cold]
    #[inline(never)]
    fn take_beside_deputy(&self) -> Option<&AtomicBool> {
        if is_deputy() {
            return Self::take(&self.is_with_deputy, &self.is_locked);
        }
        note_shared_locking();
        Self::take(&self.is_locked, &self.is_with_deputy)
    }

    /// Sets `own` and returns it, unless it or `other` is set. Two threads that come at once may both fail.
    #[inline(always)]
    fn take<'a>(own: &'a AtomicBool, other: &AtomicBool) -> Option<&'a AtomicBool> {
        own.compare_exchange(false, true, SeqCst, Acquire).ok()?;
        order_after_exchange();
        if other.load(SeqCst) {
            own.store(false, Release);
            return None;
        }
        Some(own)
    }

    /// Takes the lock, spinning while another thread has it. Do not hold it while Open MPI is called back, since the
    /// callback may need it too.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Reads the value under the lock, without ending the shortcut for idle polls, since reading makes no work for the
    /// next poll.
    #[inline(always)]
    pub fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        self.quietly(
            #[inline(always)]
            || read(&self.lock()),
        )
    }

    /// Changes a value that makes no work for the next poll, without ending the shortcut for idle polls. Returns `None`
    /// if the lock is held.
    pub fn update_quietly<R>(&self, update: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.quietly(|| self.try_lock().map(|mut value| update(&mut value)))
    }

    #[inline(always)]
    fn quietly<R>(&self, work: impl FnOnce() -> R) -> R {
        let polls = UNDISTURBED_POLLS.load(Relaxed);
        let outcome = work();
        if !self.threading.is_multiple() && is_biased() {
            UNDISTURBED_POLLS.store(polls, Relaxed);
        }
        outcome
    }

    /// Like [`Self::lock`], but unless the value `is_ready`, first runs `prepare` with the lock released, since
    /// `prepare` may block.
    #[inline(always)]
    pub fn lock_prepared(
        &self,
        is_ready: impl FnOnce(&mut T) -> bool,
        prepare: impl FnOnce(),
    ) -> Guard<'_, T> {
        let mut guard = self.lock();
        if is_ready(&mut guard) { guard } else { guard.unlocked(prepare) }
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        loop {
            assert!(
                self.threading.is_multiple() || !is_biased(),
                "MPI was called from two threads without MPI_THREAD_MULTIPLE"
            );
            for _ in 0..64 {
                if let Some(guard) = self.try_lock() {
                    return guard;
                }
                spin_loop();
            }
            yield_now();
        }
    }
}

impl<T> Guard<'_, T> {
    /// Releases the lock, runs `work`, which may block or call back, and takes the lock again.
    #[inline(always)]
    pub fn unlocked(self, work: impl FnOnce()) -> Self {
        let lock = self.0;
        drop(self);
        work();
        lock.lock()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the lock's only `Guard`, and the reference cannot outlive it, so nobody changes the value
        // meanwhile.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the lock's only `Guard`, and it is borrowed mutably, so no other reference to the value
        // exists.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.1.store(false, Release);
    }
}

/// A lock that its holder may take again, as a handler does that runs progress. It therefore gives only a `&T`.
pub struct ReentrantLock<T> {
    /// The `thread_number` of the holder, or 0 if the lock is free.
    holder: AtomicUsize,
    threading: Threading,
    value: T,
}

// SAFETY: `try_with` lets one thread at a time reach the value: by `holder` with threads, and else by the promise of
// `Threading::while_set`.
unsafe impl<T: Send> Sync for ReentrantLock<T> {}

impl<T> ReentrantLock<T> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self { holder: AtomicUsize::new(0), threading, value }
    }

    /// Runs `with` on the value, or returns `None` at once if another thread holds the lock.
    #[inline(always)]
    pub fn try_with<R>(&self, with: impl FnOnce(&T) -> R) -> Option<R> {
        let mut is_outermost = false;
        if self.threading.is_multiple() {
            let (own, holder) = (thread_number(), self.holder.load(Relaxed));
            is_outermost =
                holder == 0 && self.holder.compare_exchange(0, own, Acquire, Relaxed).is_ok();
            if !is_outermost && holder != own {
                return None;
            }
        }
        let result = with(&self.value);
        if is_outermost {
            self.holder.store(0, Release);
        }
        Some(result)
    }
}
