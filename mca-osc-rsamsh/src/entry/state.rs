//! What the entry points work on.

use std::sync::OnceLock;

use opal::global::Global;
use opal::window::{Finalizing, Win};
use opal_sys::{ompi_osc_base_module_t, ompi_win_t};
use runtime::Handle;

use crate::shipping::Shipping;
use crate::window::Window;

pub struct Osc {
    pub shipping: Shipping,
    pub finalizing: OnceLock<Finalizing>,
    pub runtime: Handle,
}

/// From the component's start to its end, if it serves. Open MPI frees all windows before that.
pub static OSC: Global<Osc> = Global::new();

/// What a window of ours has for its module.
#[repr(C)]
pub struct Module {
    pub entries: ompi_osc_base_module_t,
    pub window: Window,
}

/// # Safety
/// `win` must be one of ours, in a call from Open MPI for as long as the result is used.
#[inline(always)]
pub unsafe fn window<'a>(win: *mut ompi_win_t) -> &'a Window {
    // SAFETY: the caller's promise.
    unsafe { &(*Win::from_raw(win).module().read().cast::<Module>()).window }
}
