//! What stands in for `x86_64.rs` and `aarch64.rs` on other processors.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

use crate::os::bytes::{Sink, Source};

pub fn probe_processor() {}

#[inline(always)]
pub fn prefetch(_: *const u8) {}

#[inline(always)]
pub fn prefetch_to_write(_: *const u8) {}

#[inline(always)]
pub fn hold_loads() {
    fence(Acquire);
}

/// This orders stores among cores. A device may need more, but SCIF's driver exists for x86-64 only.
#[inline(always)]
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
