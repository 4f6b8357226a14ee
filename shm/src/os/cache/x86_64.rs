//! The cache's instructions on x86-64. Any that not every such processor has is chosen at run time.

use std::arch::x86_64::*;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

use policy::tuning;

use super::LINE;
use crate::os::bytes::{Sink, Source};

/// Intel's first 64-bit processors fault on `prefetchw`.
static HAS_PREFETCHW: AtomicBool = AtomicBool::new(false);

/// On AMD's, the C library's choice between vectors and `rep movsb` does not suit another core's lines. Up to Zen 4
/// the latter is slow for those, and many times slower at some distances between its two ends. From Zen 5 on it only
/// starts slowly, and then beats any vectors. This is the most that goes by AVX, or 0 on other processors.
static COPIED_BY_AVX_MAX: AtomicUsize = AtomicUsize::new(0);
const OWN_COPIES: RangeInclusive<usize> = tuning::OWN_COPY_MIN..=config::MAX_PAYLOAD;
const ZEN_5: u32 = 0x1a;

/// Finds out which hints the processor takes. Until then, only those that all take are given.
#[allow(unused_unsafe, reason = "older compilers need it")]
pub fn probe_processor() {
    // SAFETY: every x86-64 processor has these leaves.
    let (vendor, signature, features) =
        unsafe { (__cpuid(0).ebx, __cpuid(1).eax, __cpuid(0x8000_0001).ecx) };
    HAS_PREFETCHW.store(features & 1 << 8 != 0, Relaxed);
    if vendor.to_le_bytes() == *b"Auth" && is_x86_feature_detected!("avx") {
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        let most = if family < ZEN_5 {
            tuning::AVX_COPY_MAX_BEFORE_ZEN_5
        } else {
            tuning::AVX_COPY_MAX_FROM_ZEN_5
        };
        COPIED_BY_AVX_MAX.store(most, Relaxed);
    }
}

/// `memmove`.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let suits = OWN_COPIES.contains(&len) && from.addr().abs_diff(to.addr()) >= len;
    // SAFETY: the caller's promise, AVX is used only where it exists, and the direction flag is clear.
    unsafe {
        match if suits { COPIED_BY_AVX_MAX.load(Relaxed) } else { 0 } {
            0 => std::ptr::copy(from, to, len),
            most if len <= most => copy_with_avx(from, to, len),
            _ => std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            ),
        }
    }
}

/// # Safety
/// As for [`copy`], for at least two lines that do not overlap.
#[target_feature(enable = "avx")]
unsafe fn copy_with_avx(from: *const u8, to: *mut u8, len: usize) {
    const STEP: usize = 2 * LINE;
    // SAFETY: each step lies within `len` bytes. The loads are volatile so that the loop does not become `memcpy`.
    let step = |at: usize| unsafe {
        #[repr(C, packed)]
        struct Unaligned(__m256i);
        let (from, to) = (from.add(at).cast::<Unaligned>(), to.add(at).cast::<__m256i>());
        let vectors = [0, 1, 2, 3].map(|at| from.add(at).read_volatile().0);
        (0..4).for_each(|at| _mm256_storeu_si256(to.add(at), vectors[at]));
    };
    let mut at = to.align_offset(LINE);
    if at > 0 {
        step(0);
    }
    while at < len - STEP {
        step(at);
        at += STEP;
    }
    step(len - STEP);
}

/// Runs `work` with the widest vector instructions that pay on this processor. It must be inlined to get them.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    #[target_feature(enable = "avx2")]
    fn with_avx2(work: impl FnOnce()) {
        work();
    }
    #[target_feature(enable = "avx512vbmi2,avx512dq")]
    fn with_avx_512(work: impl FnOnce()) {
        work();
    }
    // Processors that have AVX-512 without VBMI2 lower their clock for it.
    if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512dq") {
        // SAFETY: the processor has both.
        unsafe { with_avx_512(work) }
    } else if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has it.
        unsafe { with_avx2(work) }
    } else {
        work();
    }
}

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

/// Starts to take the line at `address` away from other cores, so that a store will not have to.
#[inline(always)]
pub fn prefetch_to_write(address: *const u8) {
    if HAS_PREFETCHW.load(Relaxed) {
        // SAFETY: the processor has it, and a prefetch never faults and changes nothing.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}

pub use std::hint::spin_loop as spin_hint;

/// Keeps later loads from starting before earlier instructions have finished.
#[inline(always)]
pub fn hold_loads() {
    // SAFETY: it only delays.
    unsafe { _mm_lfence() };
    fence(Acquire);
}

/// Sends write-combining stores on their way, ahead of all later stores.
#[inline(always)]
pub fn drain_stores() {
    // SAFETY: it only orders stores.
    unsafe { _mm_sfence() };
}

/// Copies whole lines past the caches into a sink that starts on one. [`drain_stores`] must follow.
pub fn stream_lines(sink: Sink<'_>, source: Source<'_>) {
    assert!(sink.is_empty() || sink.as_ptr().addr().is_multiple_of(LINE));
    let (from, to, lines) = (source.as_ptr(), sink.as_ptr(), sink.len().min(source.len()) / LINE);
    // SAFETY: both sides have those lines, the sink is aligned, and AVX is used only where it exists.
    unsafe {
        if is_x86_feature_detected!("avx") {
            stream_with_avx(from.cast(), to.cast(), lines);
        } else {
            stream_with_sse2(from.cast(), to.cast(), lines);
        }
    }
}

macro_rules! streams {
    ($($name:ident: $feature:literal, $vector:ty, $load:ident, $store:ident;)*) => {$(
        /// # Safety
        /// Both sides must have that many lines, and `to` must start on one.
        #[target_feature(enable = $feature)]
        unsafe fn $name(from: *const $vector, to: *mut $vector, lines: usize) {
            const PER_LINE: usize = LINE / size_of::<$vector>();
            for line in 0..lines {
                for at in PER_LINE * line..PER_LINE * (line + 1) {
                    // SAFETY: the caller's promise.
                    unsafe { $store(to.add(at), $load(from.add(at))) };
                }
            }
        }
    )*};
}

streams! {
    stream_with_sse2: "sse2", __m128i, _mm_loadu_si128, _mm_stream_si128;
    stream_with_avx: "avx", __m256i, _mm256_loadu_si256, _mm256_stream_si256;
}
