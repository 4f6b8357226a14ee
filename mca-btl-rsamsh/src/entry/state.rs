//! The global state that the entry points use, from `btl_init` to `btl_finalize`.

use opal::global::Global;
use runtime::{Handle, Runtime};

use crate::btl::Btl;

pub static BTL: Global<Btl> = Global::new();
pub static RUNTIME: Global<Handle> = Global::new();

const NOT_RUNNING: &str = "Open MPI called the rsamsh BTL before btl_init or after btl_finalize";

pub fn btl() -> &'static Btl {
    BTL.get().expect(NOT_RUNNING)
}

pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect(NOT_RUNNING)
}
