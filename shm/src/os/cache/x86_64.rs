//! Cache hints, barriers and copies for x86-64. Instructions that some processors lack are detected at run time.

use std::arch::asm;
use std::arch::x86_64::*;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

use policy::tuning;

use super::LINE;
use crate::os::bytes::{Sink, Source};

/// Whether the processor has `prefetchw`, on which Intel's first 64-bit processors fault.
static HAS_PREFETCHW: AtomicBool = AtomicBool::new(false);

/// The longest copy that [`copy`] makes with its AVX loop rather than `rep movsb`, or 0 to leave all to the C library.
///
/// Only AMD processors get a value, since there the C library's choice does not suit lines in another core's cache. Up
/// to Zen 4, `rep movsb` is slow for such lines, and many times slower at some distances between source and
/// destination. From Zen 5 on, it only starts slowly, and then beats any vector loop.
static COPIED_BY_AVX_MAX: AtomicUsize = AtomicUsize::new(0);
const OWN_COPIES: RangeInclusive<usize> = tuning::OWN_COPY_MIN..=tuning::STEP_MAX;
/// The CPUID family of AMD's Zen 5.
const ZEN_5: u32 = 0x1a;

/// Reads CPUID to set `HAS_PREFETCHW` and `COPIED_BY_AVX_MAX`. Until this has run, [`prefetch_to_write`] does nothing
/// and [`copy`] is the C library's.
#[allow(unused_unsafe, reason = "older compilers need it")]
pub fn probe_processor() {
    // SAFETY: every x86-64 processor has CPUID leaves 0, 1 and 0x8000_0001.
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

/// `memmove`. On AMD processors, ranges that do not overlap and whose length is in `OWN_COPIES` are copied by an AVX
/// loop or `rep movsb`, for the reason given at `COPIED_BY_AVX_MAX`.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let suits = OWN_COPIES.contains(&len) && from.addr().abs_diff(to.addr()) >= len;
    // SAFETY: the caller guarantees `len` valid bytes on both sides, and `suits` rules out overlap and short copies.
    // `probe_processor` sets a limit above 0 only if AVX exists. The ABI keeps the direction flag clear for `movsb`.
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

/// Copies two cache lines at a time, with aligned stores except in the first and last step.
///
/// # Safety
/// The processor must have AVX. `from` must be readable and `to` writable for `len` bytes, `len` must be at least two
/// cache lines, and the ranges must not overlap.
#[target_feature(enable = "avx")]
unsafe fn copy_with_avx(from: *const u8, to: *mut u8, len: usize) {
    const STEP: usize = 2 * LINE;
    // The loads are volatile so that the compiler does not turn the loop back into `memcpy`.
    // SAFETY: the caller guarantees `len >= STEP` valid bytes, and every call below has `at + STEP <= len`.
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

/// Runs `work` compiled for AVX-512 or AVX2, if the processor has them. Only code that is inlined into the closure gets
/// those instructions.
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
    // VBMI2 serves to rule out the older processors that lower their clock when they run AVX-512.
    if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512dq") {
        // SAFETY: the condition above detected both features that `with_avx_512` is compiled for.
        unsafe { with_avx_512(work) }
    } else if is_x86_feature_detected!("avx2") {
        // SAFETY: the condition above detected AVX2, which `with_avx2` is compiled for.
        unsafe { with_avx2(work) }
    } else {
        work();
    }
}

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is only a hint. It never faults and changes no memory, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

/// Starts to fetch the cache line at `address` for writing, so that a later store need not wait for other cores.
#[inline]
pub fn prefetch_to_write(address: *const u8) {
    if HAS_PREFETCHW.load(Relaxed) {
        // SAFETY: `HAS_PREFETCHW` says that the instruction exists. It never faults and changes no memory.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}

pub use std::hint::spin_loop as spin_hint;

/// Keeps later loads from starting before earlier instructions have finished, so that a load can be timed.
#[inline]
pub fn hold_loads() {
    // SAFETY: `lfence` is part of SSE2, which every x86-64 processor has, and it changes no memory.
    unsafe { _mm_lfence() };
    fence(Acquire);
}

/// Orders earlier non-temporal and write-combining stores before all later stores, which x86-64 does not do by itself.
#[inline]
pub fn drain_stores() {
    // SAFETY: `sfence` is part of SSE, which every x86-64 processor has, and it changes no memory.
    unsafe { _mm_sfence() };
}

/// Copies whole cache lines with non-temporal stores. `sink` must start on a cache line, and the caller must then call
/// [`drain_stores`] to order the stores.
pub fn stream_lines(sink: Sink<'_>, source: Source<'_>) {
    assert!(
        sink.is_empty() || sink.as_ptr().addr().is_multiple_of(LINE),
        "an uncached copy does not start on a cache line"
    );
    let (from, to, lines) = (source.as_ptr(), sink.as_ptr(), sink.len().min(source.len()) / LINE);
    // SAFETY: `lines` fits both `sink` and `source`, the assertion above checked the alignment, and the AVX version
    // runs only where AVX is detected.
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
        /// Copies `lines` cache lines with non-temporal stores of one vector type.
        ///
        /// # Safety
        /// The processor must have the feature. `from` must be readable and `to` writable for `lines` cache lines, and
        /// `to` must start on a cache line.
        #[target_feature(enable = $feature)]
        unsafe fn $name(from: *const $vector, to: *mut $vector, lines: usize) {
            const PER_LINE: usize = LINE / size_of::<$vector>();
            for line in 0..lines {
                for at in PER_LINE * line..PER_LINE * (line + 1) {
                    // SAFETY: `at` lies within the `lines` cache lines that the caller guarantees, and `to` is aligned.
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

/// The settings by which the calling thread rounds, flushes tiny numbers to zero, and traps. Threads with equal modes
/// get the same bits from the same arithmetic.
#[inline(always)]
pub fn float_mode() -> u32 {
    /// These bits of MXCSR only record which exceptions have occurred.
    const FLAGS: u32 = 0x3f;
    let mut mxcsr = 0u32;
    // SAFETY: the instruction writes four bytes at the address, which is that of a `u32`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
    mxcsr & !FLAGS
}

/// A count that rises at a steady rate, and is several times quicker to read than the kernel's clock.
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has `rdtsc`, which touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}
