//! A static slot for a component's state, since many of Open MPI's calls pass no pointer to it.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Holds a value from a component's start to its end. Reading it costs one load and no lock.
pub struct Global<T>(AtomicPtr<T>);

impl<T: Send + Sync> Global<T> {
    #[allow(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Stores `value`. Panics if the slot is already filled.
    pub fn set(&self, value: Arc<T>) {
        assert!(
            self.0.swap(Arc::into_raw(value).cast_mut(), AcqRel).is_null(),
            "Open MPI started an rsamsh component twice without finalizing it"
        );
    }

    /// Returns the value, if the component is running. It must not be kept beyond the current call from Open MPI.
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null or holds a count of the `Arc` from `set`. Only `take` releases that, and its
        // caller guarantees that no reference remains.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Empties the slot.
    ///
    /// # Safety
    /// No reference that [`Self::get`] returned may be in use, or be used later.
    pub unsafe fn take(&self) -> Option<Arc<T>> {
        let value = self.0.swap(ptr::null_mut(), AcqRel);
        // SAFETY: `set` made the pointer with `Arc::into_raw`, and the swap hands it to only one caller.
        (!value.is_null()).then(|| unsafe { Arc::from_raw(value) })
    }
}
