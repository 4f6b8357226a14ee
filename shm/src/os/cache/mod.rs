//! Cache hints, cache-aware copies, the cycle counter and the floating-point mode. The instructions are in `x86_64.rs` and `aarch64.rs`, the only files that depend
//! on the processor. On other processors, `portable.rs` ignores the hints and copies plainly.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "portable.rs")]
mod processor;

mod line;

pub use line::{LINE, for_lines};
pub use processor::{
    copy, cycles, drain_stores, float_mode, hold_loads, prefetch, prefetch_to_write,
    probe_processor, spin_hint, stream_lines, vectorised,
};
