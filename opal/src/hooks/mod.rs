//! Facts that libmpi tells no BTL. The wrappers in `hooks.c` and `accumulates.c` of `opal-sys` learn them from inside
//! libmpi's tables of functions.

mod current_call;
mod jobs;
mod waits;

pub use current_call::{Caller, ElementKind};
pub use jobs::PmlHooks;
pub use waits::OpenMpiWait;
