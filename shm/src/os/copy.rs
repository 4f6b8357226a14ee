//! Copying a `Source` into a `Sink`: inline for short data, by `cache::copy` for long, or past the caches.

use std::mem::MaybeUninit;

use policy::tuning;
use zerocopy::{Immutable, IntoBytes};

use super::bytes::{Sink, Source};
use super::cache::{self, LINE, drain_stores, prefetch_to_write, stream_lines};

impl Source<'_> {
    /// Appends the bytes to `vec`.
    pub fn append_to(self, vec: &mut Vec<u8>) {
        vec.reserve(self.len());
        // SAFETY: `reserve` made space for `self.len()` more bytes, and `copy` initialises them before `set_len`.
        unsafe {
            copy(self.as_ptr(), vec.as_mut_ptr().add(vec.len()), self.len());
            vec.set_len(vec.len() + self.len());
        }
    }
}

impl Sink<'_> {
    /// Copies `source` to the front of the sink and moves past it. Panics if `source` is longer than the sink.
    #[inline(always)]
    pub fn put(&mut self, source: Source<'_>) {
        let front = self.skip(source.len());
        // SAFETY: `skip` checked that `front` has `source.len()` bytes. A `Source` is readable and a `Sink` writable
        // for its whole length.
        unsafe { copy(source.as_ptr(), front.as_ptr(), source.len()) };
    }

    /// Like [`Self::put`], but copies the bytes of `value`.
    #[inline(always)]
    pub fn put_value<T: IntoBytes + Immutable>(&mut self, value: &T) {
        self.put(value.as_bytes().into());
    }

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
            stream_lines(self.skip(stage.len()), Source::from(&*stage));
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
        stream_lines(lines, source.slice(first..last));
        meanwhile();
        drain_stores();
        ragged.put(source.slice(0..first));
        self.put(source.slice(last..source.len()));
    }
}

/// `memmove`, with copies of up to 64 bytes (a ring slot) done inline. A reader polls the slot's cache line, and would
/// take the line away from a writer that paused for a call between its stores.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Copies `len` bytes as a first and a last `T`, which may overlap.
    ///
    /// # Safety
    /// As for `copy`, and `len` must be between one and two times the size of `T`.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: the caller guarantees `len` valid bytes and `len >= size_of::<T>()`, so both `T`s lie inside.
        unsafe {
            let words = [from, from.add(last)].map(|at| at.cast::<T>().read_unaligned());
            let [head, tail] = words;
            to.cast::<T>().write_unaligned(head);
            // If `head` and `tail` are the same word, storing it twice could undo another rank's store in between.
            if last > 0 {
                to.add(last).cast::<T>().write_unaligned(tail);
            }
        }
    }
    type Raw<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: the caller guarantees `len` valid bytes at `from` and `to`, and each arm picks a `T` whose size is
    // between `len / 2` and `len`, as `ends` requires.
    unsafe {
        if (8..=16).contains(&len) {
            return ends::<Raw<8>>(from, to, len);
        }
        match len {
            17..=32 => ends::<Raw<16>>(from, to, len),
            33..=64 => ends::<Raw<32>>(from, to, len),
            4..=7 => ends::<Raw<4>>(from, to, len),
            2..=3 => ends::<Raw<2>>(from, to, len),
            1 => ends::<Raw<1>>(from, to, len),
            0 => {}
            _ => cache::copy(from, to, len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_length_is_copied_exactly() {
        let from: Vec<u8> = (1..=130).collect();
        for len in 0..=128 {
            let mut to = [0; 130];
            Sink::from(&mut to[1..]).put(from[1..=len].into());
            assert_eq!(to[1..=len], from[1..=len]);
            assert!(to[0] == 0 && to[len + 1..].iter().all(|byte| *byte == 0), "{len}");
        }
    }

    #[test]
    fn a_long_copy_is_exact_at_every_alignment() {
        cache::probe_processor();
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
