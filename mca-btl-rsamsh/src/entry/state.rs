//! What the entry points work on, from `btl_init` to `btl_finalize`.

use opal::global::Global;
use runtime::{Handle, Runtime};

use crate::btl::Btl;

pub static BTL: Global<Btl> = Global::new();
pub static RUNTIME: Global<Handle> = Global::new();

const STARTED: &str = "Open MPI calls the module only between init and finalize";

#[inline(always)]
pub fn btl() -> &'static Btl {
    BTL.get().expect(STARTED)
}

#[inline(always)]
pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect(STARTED)
}
