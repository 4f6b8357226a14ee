//! The two `mca_btl_base_module_t`s of rsamsh's BTL, which share one transport.
//!
//! osc/rdma wants one module that reaches every rank, including the caller itself. If that module outranked btl/sm, it
//! would also outrank btl/self, whose sends are faster because they need no ring.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use opal_sys::{
    MCA_BTL_EXCLUSIVITY_HIGH, OPAL_MAJOR_VERSION, mca_btl_base_module_t, rsamsh_has_btl,
    rsamsh_parameter, rsamsh_top_exclusivity,
};

/// Which of the two modules is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The module that outranks btl/sm, and so carries ob1's traffic to other processes.
    Messages,
    /// The module for osc/rdma, which has the atomics and also reaches this process itself. ob1 sends through it only
    /// where btl/self is not loaded.
    Windows,
}

/// A module followed by zeros. A CUDA build of the same series has a longer struct, whose extra fields must read as
/// unset.
#[repr(C)]
struct Padded(mca_btl_base_module_t, [u64; 32]);

static mut MODULES: MaybeUninit<[Padded; 2]> = MaybeUninit::zeroed();

impl Role {
    pub const ALL: [Self; 2] = [Self::Messages, Self::Windows];

    pub fn of(module: *mut mca_btl_base_module_t) -> Self {
        if module == Self::Messages.module() { Self::Messages } else { Self::Windows }
    }

    pub fn module(self) -> *mut mca_btl_base_module_t {
        (&raw mut MODULES).cast::<Padded>().wrapping_add(self as usize).cast()
    }

    /// The module's exclusivity, by which Open MPI picks among the BTLs that reach a peer. `Messages` is one above
    /// `MCA_BTL_EXCLUSIVITY_HIGH` to beat sm and vader, and `Windows` one below it to lose to btl/self.
    /// `Messages` also beats smcuda, unless a buffer may be on a GPU.
    pub fn exclusivity(self) -> u32 {
        match self {
            Self::Messages => {
                // SAFETY: a BTL's exclusivity is an unsigned parameter, which is fixed once the framework is open.
                let smcudas = unsafe {
                    rsamsh_parameter(c"btl_smcuda_exclusivity".as_ptr()).cast::<u32>().as_ref()
                };
                let smcudas = smcudas.copied().filter(|_| !crate::gpu::may_hold_buffers());
                smcudas.unwrap_or(0).max(MCA_BTL_EXCLUSIVITY_HIGH).saturating_add(1)
            }
            Self::Windows => MCA_BTL_EXCLUSIVITY_HIGH - 1,
        }
    }
}

/// Returns the highest exclusivity among the other open BTLs, including those that have yet to start.
pub fn top_exclusivity() -> u32 {
    // SAFETY: the function only reads the BTL framework's list of components, which is fixed once it is open, and their
    // MCA variables.
    unsafe { rsamsh_top_exclusivity() }
}

/// Whether Open MPI's own shared-memory BTL (vader on 4.1, sm later) is open.
pub fn has_stock_btl() -> bool {
    has_btl(if OPAL_MAJOR_VERSION >= 5 { c"sm" } else { c"vader" })
}

/// Whether rsamsh's BTL is open, though it may have yet to start.
pub fn is_btl_open() -> bool {
    has_btl(c"rsamsh")
}

fn has_btl(name: &CStr) -> bool {
    // SAFETY: the function only reads the BTL framework's list of components, which is fixed once it is open.
    unsafe { rsamsh_has_btl(name.as_ptr()) }
}
