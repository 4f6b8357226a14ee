//! The globals that the entry points work on. They are set for as long as those functions are in Open MPI's tables.

use std::sync::Mutex;

use opal::global::Global;
use opal::progress::{Registration, Suspension};
use runtime::{Handle, Runtime};

use crate::pml::Pml;

pub static PML: Global<Pml> = Global::new();
pub static RUNTIME: Global<Handle> = Global::new();
/// The entry in `opal_progress` that serves the held receives, which only a job with remote ranks pays for.
pub static REMOTE_PROGRESS: Mutex<Option<Registration>> = Mutex::new(None);
/// Keeps the inner PML from being polled, for as long as it can have nothing to carry.
pub static INNER_AT_REST: Mutex<Option<Suspension>> = Mutex::new(None);

const NOT_RUNNING: &str = "the PML was called before MPI_Init or after MPI_Finalize";

pub fn pml() -> &'static Pml {
    PML.get().expect(NOT_RUNNING)
}

pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect(NOT_RUNNING)
}
