//! The cache's instructions on aarch64. Every such processor has all of them, and NEON.

use std::arch::asm;

use super::LINE;
use crate::os::bytes::{Sink, Source};

pub use std::ptr::copy;

pub fn probe_processor() {}

/// Runs `work`, for which the compiler uses NEON unasked.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    work();
}

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to take the line at `address` away from other cores, so that a store will not have to.
#[inline(always)]
pub fn prefetch_to_write(address: *const u8) {
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Holds a waiter back for a moment between two polls.
#[inline(always)]
pub fn spin_hint() {
    // `yield` takes no time on a core with one thread, and `wfe` may sleep until the kernel's next timer event.
    // SAFETY: it only delays.
    unsafe { asm!("isb", options(nomem, nostack, preserves_flags)) };
}

/// Keeps later loads from starting before earlier ones have finished.
#[inline(always)]
pub fn hold_loads() {
    // A `dmb` would let them start, and only make their results seem in order.
    // SAFETY: it only delays.
    unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) };
}

/// Puts earlier loads and stores ahead of all later stores, for other cores and for devices.
#[inline(always)]
pub fn drain_stores() {
    // `oshst` would let a credit overtake the loads from the slots that it gives back.
    // SAFETY: it only orders.
    unsafe { asm!("dmb osh", options(nostack, preserves_flags)) };
}

/// Copies whole lines, with the hint that no cache should keep them. [`drain_stores`] must follow.
pub fn stream_lines(sink: Sink<'_>, source: Source<'_>) {
    const { assert!(LINE == 64) };
    for line in 0..sink.len().min(source.len()) / LINE {
        // SAFETY: both sides have that line, and these instructions take any alignment.
        unsafe {
            asm!(
                "ldp {a:q}, {b:q}, [{from}]",
                "ldp {c:q}, {d:q}, [{from}, #32]",
                "stnp {a:q}, {b:q}, [{to}]",
                "stnp {c:q}, {d:q}, [{to}, #32]",
                from = in(reg) source.as_ptr().add(line * LINE),
                to = in(reg) sink.as_ptr().add(line * LINE),
                a = out(vreg) _,
                b = out(vreg) _,
                c = out(vreg) _,
                d = out(vreg) _,
                options(nostack, preserves_flags),
            );
        }
    }
}
