//! Installs the workarounds for bugs in Open MPI that would give a program wrong data or crash it. `arithmetic.h`,
//! `accumulates.h`, `topologies.h` and `truncation.h` in `opal-sys` describe the bugs.

use std::ffi::c_void;

use opal_sys::*;
use shm::{Sink, Source};

use crate::reduction::{Basic, Kernel, Operator};

/// Stores `old op operands` in `cells` with one of rsamsh's kernels. Returns false, having written nothing, if there is
/// no kernel for this operation and type.
///
/// # Safety
/// `op` and `datatype` must be predefined, and each of the three buffers must hold `count` elements.
unsafe extern "C" fn combine(
    op: *mut ompi_op_t,
    datatype: *mut ompi_datatype_t,
    cells: *mut c_void,
    old: *const c_void,
    operands: *const c_void,
    count: usize,
) -> bool {
    // SAFETY: the caller passes a predefined operation and type, which live until MPI ends.
    let (operator, basic) = unsafe { (Operator::from_raw(op), Basic::new(datatype)) };
    let Some(kernel) = basic.and_then(|basic| Kernel::find(operator, basic)) else { return false };
    let len = count * kernel.unit();
    // SAFETY: the caller guarantees `count` elements in each buffer, and `Kernel::combine` allows an input to be
    // `cells` itself.
    let (cells, [old, operands]) = unsafe {
        (
            Sink::from_raw(cells.cast(), len),
            [old, operands].map(|input| Source::from_raw(input.cast(), len)),
        )
    };
    kernel.combine(cells, old, operands);
    true
}

/// Puts rsamsh's kernels into the tables of MPI's predefined operations, for the types that Open MPI may get wrong.
///
/// # Safety
/// Open MPI must be starting its BTLs or selecting its PML.
pub unsafe fn cure_arithmetic() {
    // SAFETY: by then Open MPI has filled its tables of operations, and no other thread reads them yet.
    unsafe { rsamsh_install_kernels(Some(combine)) };
}

/// Keeps osc/rdma from using BTL atomics for the accumulates that it gets wrong that way. This cannot be done in
/// `btl_init`, since 4.1 opens osc/rdma only later.
///
/// # Safety
/// The caller must be in `btl_add_procs`.
pub unsafe fn cure_accumulates() {
    // SAFETY: the first `btl_add_procs` comes while MPI starts, before any window exists, and later calls find the hook
    // in place.
    unsafe { rsamsh_hook_accumulates() };
}

/// Keeps two threads that make their first topologies at once from crashing.
///
/// # Safety
/// The caller must be in `btl_add_procs` or `pml_add_procs`.
pub unsafe fn cure_topologies() {
    // SAFETY: the first such call comes while MPI starts, before any topology is made, and later calls find the
    // framework open.
    unsafe { rsamsh_open_topologies() };
}

/// Keeps ob1 from writing past the end of a receive buffer that is shorter than its message.
///
/// # Safety
/// ob1 must be starting, and all BTLs must have started.
pub unsafe fn cure_truncation() {
    // SAFETY: the caller guarantees that ob1 is still starting, so no other thread calls through the BTLs' modules.
    unsafe { rsamsh_guard_receives() };
}
