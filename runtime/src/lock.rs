//! Locks that cost no atomic instruction in a program that calls MPI from one thread at a time.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::primitives::{AtomicBool, AtomicUsize, spin_loop, thread_number, yield_now};

/// Whether threads may contend for a gate.
#[derive(Clone, Copy)]
pub struct Threading(&'static Flag);

type Flag = std::sync::atomic::AtomicBool;

/// How many polls have found nothing since a component's state last changed.
pub static UNDISTURBED_POLLS: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(0);

/// Says that the next poll may find work though no message has come. Without threads, entering a gate says so.
#[inline(always)]
pub fn disturb() {
    UNDISTURBED_POLLS.store(0, Relaxed);
}

impl Threading {
    pub fn multiple() -> Self {
        static ALWAYS: Flag = Flag::new(true);
        Self(&ALWAYS)
    }

    /// # Safety
    /// Until `flag` is set, which must be for good and between calls, something else must keep any two
    /// threads from using a gate made with this at the same time.
    pub unsafe fn while_set(flag: &'static Flag) -> Self {
        Self(flag)
    }

    #[inline(always)]
    pub fn is_multiple(self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Gives one caller at a time a `&mut T`. A call that re-enters finds it shut, as another thread does.
pub struct OptionalLock<T> {
    shut: AtomicBool,
    threading: Threading,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the one `Guard` reaches the value.
unsafe impl<T: Send> Sync for OptionalLock<T> {}

pub struct Guard<'a, T>(&'a OptionalLock<T>, PhantomData<&'a mut T>);

impl<T> OptionalLock<T> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self { shut: AtomicBool::new(false), threading, value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if self.shut.load(Relaxed) {
            return None;
        }
        if !self.threading.is_multiple() {
            self.shut.store(true, Relaxed);
            disturb();
        } else if self.shut.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return None;
        }
        Some(Guard(self, PhantomData))
    }

    /// Waits for the gate. No gate that is entered this way is held while Open MPI is called back.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Reads the value, which makes no work for the next poll.
    #[inline(always)]
    pub fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        let polls = UNDISTURBED_POLLS.load(Relaxed);
        let outcome = read(&self.lock());
        if !self.threading.is_multiple() {
            UNDISTURBED_POLLS.store(polls, Relaxed);
        }
        outcome
    }

    /// Like [`Self::lock`], but unless the value `is_ready`, first runs `prepare`, which may
    /// block, with the gate open.
    #[inline(always)]
    pub fn lock_prepared(
        &self,
        is_ready: impl FnOnce(&mut T) -> bool,
        prepare: impl FnOnce(),
    ) -> Guard<'_, T> {
        let mut pass = self.lock();
        if is_ready(&mut pass) { pass } else { pass.unlocked(prepare) }
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        assert!(
            self.threading.is_multiple(),
            "MPI was called from two threads without MPI_THREAD_MULTIPLE"
        );
        loop {
            for _ in 0..64 {
                if let Some(pass) = self.try_lock() {
                    return pass;
                }
                spin_loop();
            }
            yield_now();
        }
    }
}

impl<T> Guard<'_, T> {
    /// Runs `work`, which may block, with the gate open, and enters again.
    #[inline(always)]
    pub fn unlocked(self, work: impl FnOnce()) -> Self {
        let gate = self.0;
        drop(self);
        work();
        gate.lock()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this pass shut the gate, so there is no other.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this pass shut the gate, so there is no other.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.shut.store(false, Release);
    }
}

/// Gives one thread at a time a `&T`, as often as it re-enters.
pub struct ReentrantLock<T> {
    /// The thread that is inside, or 0.
    holder: AtomicUsize,
    threading: Threading,
    value: T,
}

// SAFETY: only one thread at a time reaches the value.
unsafe impl<T: Send> Sync for ReentrantLock<T> {}

impl<T> ReentrantLock<T> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self { holder: AtomicUsize::new(0), threading, value }
    }

    /// Runs `with`, unless another thread is inside.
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
