//! The loops that copy runs.

use std::mem::MaybeUninit;
use std::ptr;

use super::bytes::{Sink, Source};
use crate::run::{Layout, Run};

impl Run {
    /// Gathers its blocks in `packed`, or else scatters them from there. Its offsets count from `base`, and wrap.
    ///
    /// # Safety
    /// The blocks must be valid for that, and `packed` for as many bytes.
    #[inline(always)]
    pub unsafe fn copy<const GATHERS: bool>(self, base: *mut u8, packed: *mut u8) {
        let places = |size: usize| {
            (0..self.count).map(move |at| {
                let ends = (base.wrapping_add(self.block(at)), packed.wrapping_add(at * size));
                if GATHERS { ends } else { (ends.1, ends.0) }
            })
        };
        // A size that the compiler knows takes one or two moves, and any other a call.
        macro_rules! by_size {
            ($($size:literal)*) => {
                match self.size {
                    $($size => places($size).for_each(|(from, to)| {
                        type Block = MaybeUninit<[u8; $size]>;
                        to.cast::<Block>().write(from.cast::<Block>().read())
                    }),)*
                    size => places(size).for_each(|(from, to)| ptr::copy(from, to, size)),
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe { by_size!(1 2 4 8 12 16 24 32 40 48 64) }
    }

    /// As [`Self::copy`], between `spread` and `packed`, in which it must fit.
    ///
    /// # Safety
    /// The one that is written must be writable.
    #[inline(never)]
    unsafe fn copy_inside<const GATHERS: bool>(self, spread: Source<'_>, packed: Source<'_>) {
        let fits = self.span().is_some_and(|span| span.end <= spread.len());
        assert!(fits && self.len() <= packed.len(), "the run lies inside");
        // SAFETY: that was just checked.
        unsafe { self.copy::<GATHERS>(spread.as_ptr().cast_mut(), packed.as_ptr().cast_mut()) }
    }
}

impl Source<'_> {
    /// Copies the blocks of `run`, which must lie inside, to the front of `packed`.
    #[inline(always)]
    pub fn gather(self, run: Run, mut packed: Sink<'_>) {
        if run.count == 1 {
            return packed.put(self.slice(run.start..run.start.wrapping_add(run.size)));
        }
        // SAFETY: it is a sink.
        unsafe { run.copy_inside::<true>(self, packed.as_source()) }
    }

    /// Likewise, to the end of `vec`.
    pub fn gather_to(self, run: Run, vec: &mut Vec<u8>) {
        vec.reserve(run.len());
        // SAFETY: there is room for the bytes, and the copy initialises them.
        unsafe {
            self.gather(run, Sink::from_raw(vec.as_mut_ptr().add(vec.len()), run.len()));
            vec.set_len(vec.len() + run.len());
        }
    }
}

impl Sink<'_> {
    /// Fills the blocks of `run`, which must lie inside, from the front of `packed`.
    #[inline(always)]
    pub fn scatter(&mut self, run: Run, packed: Source<'_>) {
        if run.count == 1 {
            let mut block = self.slice(run.start..run.start.wrapping_add(run.size));
            return block.put(packed.slice(0..run.size));
        }
        // SAFETY: it is a sink.
        unsafe { run.copy_inside::<false>(self.as_source(), packed) }
    }
}

/// Bytes with gaps that can be written.
pub struct Scattered {
    base: *mut u8,
    layout: Layout,
}

// SAFETY: its maker vouched for the bytes in any thread.
unsafe impl Send for Scattered {}

impl Scattered {
    /// # Safety
    /// The runs, counted from `base`, must be as [`Sink::from_raw`] demands.
    pub unsafe fn new(base: *mut u8, layout: Layout) -> Self {
        Self { base, layout }
    }

    /// Stores `bytes` after the first `offset`, if they fit.
    pub fn put(&mut self, offset: usize, bytes: Source<'_>) -> Option<()> {
        let end = offset.checked_add(bytes.len()).filter(|end| *end <= self.layout.len())?;
        let mut next = bytes.as_ptr().cast_mut();
        for run in self.layout.runs(offset..end) {
            // SAFETY: the promise to `new`, and the runs have as many bytes as the source.
            unsafe { run.copy::<false>(self.base, next) };
            next = next.wrapping_add(run.len());
        }
        Some(())
    }
}
