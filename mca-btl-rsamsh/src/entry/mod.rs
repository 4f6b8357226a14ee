//! What Open MPI calls. Each function turns its arguments into safe types and passes them on.
//!
//! All of them rely on Open MPI to keep the contract of `opal/mca/btl/btl.h`. Above all, it calls
//! the module only between `btl_init` and `btl_finalize`, and neither of those beside anything else.
#![allow(unsafe_code)]

mod component;
#[cfg(feature = "in-tree")]
mod emulation;
mod procs;
mod rdma;
mod send;

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use opal_sys::{mca_btl_base_endpoint_t as RawEndpoint, mca_btl_base_module_t as Module};

use crate::btl::Btl;

static BTL: AtomicPtr<Btl> = AtomicPtr::new(ptr::null_mut());

/// The BTL, for the length of one call from Open MPI.
#[inline(always)]
fn running<'a>() -> Option<&'a Btl> {
    // SAFETY: only `btl_finalize` frees it, and that runs beside no other call.
    unsafe { BTL.load(Relaxed).as_ref() }
}

#[inline(always)]
fn btl<'a>() -> &'a Btl {
    running().expect("Open MPI calls the module only between init and finalize")
}

static_assertions::assert_impl_all!(Btl: Send, Sync);
