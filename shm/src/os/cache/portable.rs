//! The functions of `x86_64.rs` and `aarch64.rs` for any other processor: hints do nothing, and copies are plain.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

use crate::os::bytes::{Sink, Source};

pub fn probe_processor() {}

pub fn prefetch(_: *const u8) {}

pub fn prefetch_to_write(_: *const u8) {}

pub fn hold_loads() {
    fence(Acquire);
}

/// Orders stores among cores. A device may need a stronger barrier, but SCIF's driver exists only for x86-64.
pub fn drain_stores() {
    fence(SeqCst);
}

#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    work();
}

pub use std::hint::spin_loop as spin_hint;
pub use std::ptr::copy;

pub fn stream_lines(mut sink: Sink<'_>, source: Source<'_>) {
    sink.put(source);
}

/// The floating-point mode cannot be read here, so all threads count as having the same.
pub fn float_mode() -> u32 {
    0
}

/// A count that rises at a steady rate: the nanoseconds since its first use, and one more so that it is never 0.
pub fn cycles() -> u64 {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64 + 1
}
