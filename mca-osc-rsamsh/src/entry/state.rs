//! The osc's state for the process, and how an entry point finds its `Window`.

use std::sync::OnceLock;

use opal::global::Global;
use opal::lifecycle::Finalizing;
use opal::window::Win;
use opal_sys::{ompi_osc_base_module_t, ompi_win_t};
use runtime::Handle;

use crate::shipping::Shipping;
use crate::window::Window;

/// The state that all windows of this process share.
pub struct Osc {
    pub shipping: Shipping,
    /// Tells `free` whether `MPI_Finalize` has begun. It is set when the first window is made.
    pub finalizing: OnceLock<Finalizing>,
    pub runtime: Handle,
}

/// Set by the component's `init` if the osc can run, and emptied by `finalize`. Open MPI frees all windows before it
/// calls `finalize`.
pub static OSC: Global<Osc> = Global::new();

/// The module of one of our windows. `entries` must come first, since Open MPI takes a pointer to this struct for a
/// pointer to that table.
#[repr(C)]
pub struct Module {
    pub entries: ompi_osc_base_module_t,
    pub window: Window,
}

/// # Safety
/// `win` must be a window whose module `select` made, and `'a` must end with Open MPI's current call on it.
#[inline(always)]
pub unsafe fn window<'a>(win: *mut ompi_win_t) -> &'a Window {
    // SAFETY: `select` stored a boxed `Module` in `win`. Only `free` drops it, which MPI allows beside no other call on
    // the window.
    unsafe { &(*Win::from_raw(win).module().read().cast::<Module>()).window }
}
