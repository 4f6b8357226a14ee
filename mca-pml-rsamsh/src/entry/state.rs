//! The globals that the entry points work on. They are set for as long as those functions are in Open MPI's tables.

use opal::global::Global;
use runtime::{Handle, Runtime};

use crate::pml::Pml;

pub static PML: Global<Pml> = Global::new();
pub static RUNTIME: Global<Handle> = Global::new();

const NOT_RUNNING: &str = "the PML was called before MPI_Init or after MPI_Finalize";

pub fn pml() -> &'static Pml {
    PML.get().expect(NOT_RUNNING)
}

pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect(NOT_RUNNING)
}
