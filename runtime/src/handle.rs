//! The one runtime of a process, and how components share it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use config::{Counter, Diagnosis};
use engine::AddressSpace;
use shm::lock;

use crate::core::Runtime;
use crate::lock::Threading;
use crate::slot::RUNTIME;
use crate::statistics::COUNTS;

/// How many handles there are. The mutex is held while the runtime opens or closes, so that components do neither
/// twice.
static HANDLES: Mutex<usize> = Mutex::new(0);

/// What `opal_progress` calls. It returns the number of events, and Open MPI may yield the core if that is 0.
extern "C" fn progress() -> c_int {
    RUNTIME.get().map_or(0, |runtime| runtime.poll() as c_int)
}

/// The function of the deputy's thread. Peers call the deputy only for work that was started on the open runtime.
fn deputy_main() {
    RUNTIME.get().inspect(|runtime| runtime.serve_as_deputy());
}

/// Registers the MCA parameters and the counters, which must come before the runtime is opened.
///
/// # Safety
/// Open MPI must be starting, on one thread.
pub unsafe fn register() {
    // SAFETY: the caller guarantees the moment, and these are the only counts.
    unsafe {
        opal::parameters::register();
        opal::counters::register(Counter::OF_BTL, &COUNTS);
    }
}

/// A component's share in the runtime, which closes when the last handle is dropped.
pub struct Handle(&'static Runtime);

impl Handle {
    /// Opens the runtime and publishes its address, unless another component has.
    ///
    /// # Safety
    /// Open MPI must be starting, and have yet to commit the modex unless the runtime is open. The handle must be dropped while it ends,
    /// with no other thread inside it. In between, threads may use the runtime only as MPI lets them use MPI.
    pub unsafe fn open() -> Result<Self, Diagnosis> {
        let mut handles = lock(&HANDLES);
        if *handles == 0 {
            // SAFETY: Open MPI sets this flag for good before a second thread may call it, and skips its own locks
            // until then. Our caller uses the runtime only as MPI allows.
            let threading = unsafe { Threading::while_set(opal::progress::uses_threads()) };
            // SAFETY: the handshake admits only ranks of this user's job, and MPI lets them name only addresses that
            // this process has exposed.
            let memory = unsafe { AddressSpace::trusting_peers() };
            RUNTIME.set(Arc::new(Runtime::open(threading, memory, progress, deputy_main)?));
        }
        *handles += 1;
        Ok(Self(
            RUNTIME.get().expect("rsamsh's runtime was closed while a component still held it"),
        ))
    }

    /// A handle to the runtime if another component has opened it, for a component that is of no use alone.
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

    fn deref(&self) -> &Runtime {
        self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut handles = lock(&HANDLES);
        *handles -= 1;
        if *handles == 0 {
            self.0.dismiss_deputy();
            self.0.end_profile_alone();
            // SAFETY: this was the last handle and the deputy has ended, so no reference to the runtime is left, and the caller of `open` has
            // promised that no other thread is inside Open MPI when it is dropped.
            drop(unsafe { RUNTIME.take() });
        }
    }
}
