//! Our two `mca_btl_base_module_t`s.
//!
//! osc/rdma wants one module that reaches every rank, the own included. If that module also outranked
//! sm, it would outrank btl/self, whose sends need no ring. So there are two over the same transport.

use std::mem::MaybeUninit;

use opal_sys::{
    MCA_BTL_EXCLUSIVITY_HIGH, mca_btl_base_module_t, rsamsh_has_stock_btl, rsamsh_top_exclusivity,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Outranks sm, and carries ob1's traffic to other processes.
    Messages,
    /// Has the atomics and reaches the own process too. It sends only where btl/self is not loaded.
    Windows,
}

/// A CUDA build of the same series has a longer struct, and must find zeros in the rest.
#[repr(C)]
struct Padded(mca_btl_base_module_t, [u64; 32]);

static mut MODULES: MaybeUninit<[Padded; 2]> = MaybeUninit::zeroed();

impl Role {
    pub const ALL: [Self; 2] = [Self::Messages, Self::Windows];

    pub fn of(module: *mut mca_btl_base_module_t) -> Self {
        if module == Self::Messages.module() { Self::Messages } else { Self::Windows }
    }

    #[inline(always)]
    pub fn module(self) -> *mut mca_btl_base_module_t {
        (&raw mut MODULES).cast::<Padded>().wrapping_add(self as usize).cast()
    }

    /// Just above, or just below, sm, vader and self.
    pub fn exclusivity(self) -> u32 {
        match self {
            Self::Messages => MCA_BTL_EXCLUSIVITY_HIGH + 1,
            Self::Windows => MCA_BTL_EXCLUSIVITY_HIGH - 1,
        }
    }
}

/// The highest exclusivity among the other BTLs, also those that have yet to start.
pub fn top_exclusivity() -> u32 {
    // SAFETY: it only reads the framework's list and variables.
    unsafe { rsamsh_top_exclusivity() }
}

/// Whether Open MPI's own BTL for shared memory is open.
pub fn has_stock_btl() -> bool {
    // SAFETY: it only reads the framework's list.
    unsafe { rsamsh_has_stock_btl() }
}
