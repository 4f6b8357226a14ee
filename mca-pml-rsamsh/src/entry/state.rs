//! What the entry points work on, while they stand in Open MPI's tables.

use opal::global::Global;
use runtime::{Handle, Runtime};

use crate::pml::Pml;

pub static PML: Global<Pml> = Global::new();
pub static RUNTIME: Global<Handle> = Global::new();

const STARTED: &str = "Open MPI calls the PML only between its selection and its finalize";

#[inline(always)]
pub fn pml() -> &'static Pml {
    PML.get().expect(STARTED)
}

#[inline(always)]
pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect(STARTED)
}
