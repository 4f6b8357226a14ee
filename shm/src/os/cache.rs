//! Steering the processor's caches. This is the one file that knows x86-64; on other processors the
//! hints do nothing and the copies are plain.

use super::bytes::{Sink, Source};

pub const LINE: usize = 64;

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Starts to take the line at `address` away from other cores, so that a store will not have to.
#[inline(always)]
pub fn prefetch_to_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Keeps later loads from starting before earlier instructions have finished.
#[inline(always)]
pub fn hold_loads() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only delays.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
}

/// Sends write-combining stores on their way, ahead of all later stores.
#[inline(always)]
pub fn drain_stores() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only orders stores.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// Calls `hint` for every line that holds some of `bytes`.
#[inline(always)]
pub fn for_lines(bytes: Source<'_>, hint: impl Fn(*const u8)) {
    let (mut line, end) =
        (bytes.as_ptr().map_addr(|at| at & !(LINE - 1)), bytes.as_ptr().wrapping_add(bytes.len()));
    while line < end {
        hint(line);
        line = line.wrapping_add(LINE);
    }
}

impl Sink<'_> {
    /// As [`Sink::put`] for bytes that do not overlap, but past the caches. A distant core reads from
    /// memory several times faster than from this core's cache, and what no cache could hold is
    /// written without being read first.
    pub fn put_uncached(&mut self, source: Source<'_>) {
        self.put_uncached_then(source, || {});
    }

    /// Runs `meanwhile` while the last stores are on their way.
    #[inline]
    pub(crate) fn put_uncached_then(&mut self, source: Source<'_>, meanwhile: impl FnOnce()) {
        let first = self.as_ptr().align_offset(LINE).min(source.len());
        let last = first + (source.len() - first) / LINE * LINE;
        let (mut ragged, lines) = (self.skip(first), self.skip(last - first));
        if last < source.len() {
            prefetch_to_write(self.as_ptr());
        }
        stream_lines(lines, source.slice(first..last), meanwhile);
        ragged.put(source.slice(0..first));
        self.put(source.slice(last..source.len()));
    }
}

#[cfg(target_arch = "x86_64")]
fn stream_lines(sink: Sink<'_>, source: Source<'_>, meanwhile: impl FnOnce()) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
    let (from, to) = (source.as_ptr().cast::<__m128i>(), sink.as_ptr().cast::<__m128i>());
    for line in 0..sink.len().min(source.len()) / LINE {
        for at in 4 * line..4 * line + 4 {
            // SAFETY: both sides have this line, and the caller aligned the sink.
            unsafe { _mm_stream_si128(to.add(at), _mm_loadu_si128(from.add(at))) };
        }
    }
    meanwhile();
    drain_stores();
}

#[cfg(not(target_arch = "x86_64"))]
fn stream_lines(mut sink: Sink<'_>, source: Source<'_>, meanwhile: impl FnOnce()) {
    sink.put(source);
    meanwhile();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uncached_copy_is_exact_at_every_alignment() {
        let from: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..LINE).flat_map(|start| (0..255).map(move |len| (start, len))) {
            let mut to = [0; 400];
            Sink::from(&mut to[start..]).put_uncached(from[..len].into());
            assert_eq!(to[start..start + len], from[..len]);
            assert_eq!(to.iter().filter(|byte| **byte != 0).count(), len);
        }
    }
}
