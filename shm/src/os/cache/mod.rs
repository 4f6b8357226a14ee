//! Cache hints and cache-aware copies. The instructions are in `x86_64.rs` and `aarch64.rs`, the only files that depend
//! on the processor. On other processors, `portable.rs` ignores the hints and copies plainly.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "portable.rs")]
mod processor;

pub use processor::{
    copy, drain_stores, hold_loads, prefetch, prefetch_to_write, probe_processor, spin_hint,
    vectorised,
};

use policy::tuning;

use crate::os::bytes::{Sink, Source};

/// The size of a cache line in bytes.
pub const LINE: usize = 64;

/// Calls `hint`, such as a prefetch, with the address of every cache line that holds some of `bytes`.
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
    /// Like [`Sink::put`], but with non-temporal stores that bypass the caches. The two ranges must not overlap.
    ///
    /// A core that shares no cache with this one reads from memory several times faster than from this core's cache.
    /// Data too long for any cache also gains, since its lines are not read before they are written.
    pub fn put_uncached(&mut self, source: Source<'_>) {
        self.put_uncached_then(source, || {});
    }

    /// Copies with [`Self::put_uncached`] if `is_uncached` is set, and otherwise with [`Sink::put`].
    pub fn put_maybe_uncached(&mut self, source: Source<'_>, is_uncached: bool) {
        if is_uncached { self.put_uncached(source) } else { self.put(source) }
    }

    /// Fills the whole sink with non-temporal stores. `produce` is called repeatedly, and must fill each sink that it
    /// gets with the next bytes. Most go through a buffer on the stack, since such stores need whole cache lines.
    pub fn fill_uncached(mut self, mut produce: impl FnMut(Sink<'_>)) {
        let mut stage = [0; tuning::UNCACHED_STAGE];
        produce(self.skip(self.as_ptr().align_offset(LINE).min(self.len())));
        while self.len() >= LINE {
            let stage = &mut stage[..tuning::UNCACHED_STAGE.min(self.len() / LINE * LINE)];
            produce(Sink::from(&mut *stage));
            processor::stream_lines(self.skip(stage.len()), Source::from(&*stage));
        }
        produce(self);
        drain_stores();
    }

    /// Like [`Self::put_uncached`], but runs `meanwhile` before the fence, while the last stores are still in flight.
    #[inline]
    pub(crate) fn put_uncached_then(&mut self, source: Source<'_>, meanwhile: impl FnOnce()) {
        let first = self.as_ptr().align_offset(LINE).min(source.len());
        let last = first + (source.len() - first) / LINE * LINE;
        let (mut ragged, lines) = (self.skip(first), self.skip(last - first));
        if last < source.len() {
            prefetch_to_write(self.as_ptr());
        }
        processor::stream_lines(lines, source.slice(first..last));
        meanwhile();
        drain_stores();
        ragged.put(source.slice(0..first));
        self.put(source.slice(last..source.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_copy_is_exact_at_every_alignment() {
        probe_processor();
        let from: Vec<u8> = (0..7000).map(|at| (at % 251 + 1) as u8).collect();
        let lengths = |start| (2040..2200).chain(6140..6150).map(move |len| (start, len));
        for (start, len) in (0..LINE).flat_map(lengths) {
            let mut to = [0; 7000];
            Sink::from(&mut to[start..]).put(from[3..3 + len].into());
            assert_eq!(to[start..start + len], from[3..3 + len]);
            assert_eq!(to.iter().filter(|byte| **byte != 0).count(), len);
        }
    }

    #[test]
    fn an_uncached_copy_is_exact_at_every_alignment() {
        let from: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..LINE).flat_map(|start| (0..255).map(move |len| (start, len))) {
            let mut to = [0; 400];
            Sink::from(&mut to[start..]).put_uncached(from[..len].into());
            assert_eq!(to[start..start + len], from[..len]);
            assert_eq!(to.iter().filter(|byte| **byte != 0).count(), len);
            let (mut produced, mut done) = ([0; 400], 0);
            Sink::from(&mut produced[start..start + len]).fill_uncached(|mut sink| {
                done += sink.len();
                sink.put(from[done - sink.len()..done].into());
            });
            assert_eq!(produced, to);
        }
    }
}
