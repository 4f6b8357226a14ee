//! The one runtime of a process, and how components share it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use config::Diagnosis;
use engine::AddressSpace;
use opal::global::Global;
use shm::lock;

use crate::core::Runtime;
use crate::lock::Threading;

static RUNTIME: Global<Runtime> = Global::new();
/// How many handles there are. It is held while the runtime opens or closes.
static HANDLES: Mutex<usize> = Mutex::new(0);

extern "C" fn progress() -> c_int {
    RUNTIME.get().map_or(0, |runtime| runtime.poll() as c_int)
}

/// Keeps the runtime open.
pub struct Handle(&'static Runtime);

impl Handle {
    /// Opens the runtime and publishes its address, unless another component has.
    ///
    /// # Safety
    /// Open MPI must be starting, and have yet to commit the modex. The handle must be dropped while it ends,
    /// with no other thread inside it. In between, threads may use the runtime only as MPI lets them use MPI.
    pub unsafe fn open() -> Result<Self, Diagnosis> {
        let mut handles = lock(&HANDLES);
        if *handles == 0 {
            // SAFETY: Open MPI's own locks rest on this flag in just that way.
            let threading = unsafe { Threading::while_set(opal::progress::uses_threads()) };
            // SAFETY: peers are ranks of this user's job, and name only addresses that MPI gave them.
            let memory = unsafe { AddressSpace::trusting_peers() };
            RUNTIME.set(Arc::new(Runtime::open(threading, memory, progress)?));
        }
        *handles += 1;
        Ok(Self(RUNTIME.get().expect("it is open")))
    }

    /// The runtime, if another component has opened it.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn join() -> Option<Self> {
        let mut handles = lock(&HANDLES);
        let runtime = RUNTIME.get()?;
        *handles += 1;
        Some(Self(runtime))
    }
}

impl Deref for Handle {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut handles = lock(&HANDLES);
        *handles -= 1;
        if *handles == 0 {
            // SAFETY: no other handle is left, and no thread is in progress.
            drop(unsafe { RUNTIME.take() });
        }
    }
}
