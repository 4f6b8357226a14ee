//! State that Open MPI's calls must find, since they bring no pointer to it.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A place for a value from a component's start to its end.
pub struct Global<T>(AtomicPtr<T>);

impl<T: Send + Sync> Global<T> {
    /// An empty place.
    #[allow(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Fills the place, which must be empty.
    pub fn set(&self, value: Arc<T>) {
        assert!(self.0.swap(Arc::into_raw(value).cast_mut(), AcqRel).is_null(), "it starts once");
    }

    /// The value, for the length of one call from Open MPI.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: it came from an `Arc`, which only `take` lets go of.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Empties the place.
    ///
    /// # Safety
    /// Nothing that [`Self::get`] returned may be in use, or be used again.
    pub unsafe fn take(&self) -> Option<Arc<T>> {
        let value = self.0.swap(ptr::null_mut(), AcqRel);
        // SAFETY: `set` made it, and it is taken once.
        (!value.is_null()).then(|| unsafe { Arc::from_raw(value) })
    }
}
