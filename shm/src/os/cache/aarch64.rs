//! Cache hints, barriers and copies for aarch64. Every such processor has these instructions and NEON, so nothing is
//! detected at run time.

use std::arch::asm;

use super::LINE;
use crate::os::bytes::{Sink, Source};

pub use std::ptr::copy;

pub fn probe_processor() {}

/// Runs `work` as it is, since the compiler always uses NEON on aarch64.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    work();
}

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline]
pub fn prefetch(address: *const u8) {
    // SAFETY: `prfm` is only a hint. It never faults and changes no memory, whatever the address.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to fetch the cache line at `address` for writing, so that a later store need not wait for other cores.
#[inline]
pub fn prefetch_to_write(address: *const u8) {
    // SAFETY: `prfm` is only a hint. It never faults and changes no memory, whatever the address.
    unsafe {
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Pauses briefly between two polls of a spin loop.
#[inline]
pub fn spin_hint() {
    // `isb` is used because `yield` takes no time on a core with one hardware thread, and `wfe` may sleep until the
    // kernel's next timer event.
    // SAFETY: `isb` only flushes the pipeline. It touches no memory and no register.
    unsafe { asm!("isb", options(nomem, nostack, preserves_flags)) };
}

/// Keeps later loads from starting before earlier ones have finished, so that the latency of a load can be timed.
#[inline]
pub fn hold_loads() {
    // A `dmb` would let later loads start early, and only make their results appear in order.
    // SAFETY: `dsb` and `isb` are barriers, which change no memory and no register.
    unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) };
}

/// Orders earlier loads and stores before all later stores, as seen by other cores and by devices.
#[inline]
pub fn drain_stores() {
    // `dmb oshst` orders only stores, so a reader's credit could overtake its loads from the slots that it frees.
    // SAFETY: `dmb` is a barrier, which changes no memory and no register.
    unsafe { asm!("dmb osh", options(nostack, preserves_flags)) };
}

/// Copies whole cache lines with non-temporal stores. The caller must then call [`drain_stores`] to order them.
pub fn stream_lines(sink: Sink<'_>, source: Source<'_>) {
    const { assert!(LINE == 64) };
    for line in 0..sink.len().min(source.len()) / LINE {
        // SAFETY: the loop's bound keeps `line` inside both `sink` and `source`, and `ldp` and `stnp` take any
        // alignment.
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

/// The settings by which the calling thread rounds, flushes tiny numbers to zero, and traps. Threads with equal modes
/// get the same bits from the same arithmetic.
#[inline(always)]
pub fn float_mode() -> u32 {
    let fpcr: u64;
    // SAFETY: any program may read this register, and nothing else changes.
    unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nomem, nostack, preserves_flags)) };
    fpcr as u32
}

/// A count that rises at a steady rate, and is quicker to read than the kernel's clock.
#[inline(always)]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets programs read the virtual counter, and reading it changes nothing.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags)) };
    count
}
