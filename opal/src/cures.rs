//! Curing faults of Open MPI's own that would give a program wrong data. Each header in `opal-sys` says which.

use std::ffi::c_void;

use kernels::Action;
use opal_sys::*;
use shm::{Sink, Source};

use crate::reduction::{Basic, Operator};

/// # Safety
/// These must be the arguments of a call by Open MPI to one of its kernels, with the type made predefined.
unsafe extern "C" fn combine(
    op: *mut ompi_op_t,
    datatype: *mut ompi_datatype_t,
    cells: *mut c_void,
    old: *const c_void,
    operands: *const c_void,
    count: usize,
) -> bool {
    // SAFETY: predefined operations and types last as long as MPI.
    let (operator, basic) = unsafe { (Operator::from_raw(op), Basic::new(datatype)) };
    let Some((op, datatype)) =
        operator.op().zip(basic.filter(|basic| basic.allows(operator)).and_then(Basic::datatype))
    else {
        return false;
    };
    let len = count * datatype.size();
    // SAFETY: each of the three has `count` elements, and the kernel lets an input be the cells themselves.
    let (cells, [old, operands]) = unsafe {
        (
            Sink::from_raw(cells.cast(), len),
            [old, operands].map(|input| Source::from_raw(input.cast(), len)),
        )
    };
    Action { op, datatype, fetches: false }.combine(cells, old, operands).is_ok()
}

/// Cures its arithmetic.
///
/// # Safety
/// Open MPI must be starting its BTLs.
pub unsafe fn cure_arithmetic() {
    // SAFETY: it has made its operations by then, and no other thread uses them.
    unsafe { rsamsh_install_kernels(Some(combine)) };
}

/// Cures osc/rdma's accumulates. 4.1 opens that only after it has started the BTLs.
///
/// # Safety
/// Open MPI must be adding processes to a BTL.
pub unsafe fn cure_accumulates() {
    // SAFETY: the first call comes while it starts, and later ones change nothing.
    unsafe { rsamsh_hook_accumulates() };
}

/// Cures ob1's writing past a receive buffer that is too short.
///
/// # Safety
/// ob1 must be starting, and all BTLs must have started.
pub unsafe fn cure_truncation() {
    // SAFETY: no other thread uses the BTLs' tables yet.
    unsafe { rsamsh_guard_receives() };
}
