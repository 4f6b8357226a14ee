//! The loops that copy between the strided blocks of a [`Run`] and a contiguous buffer.

use std::mem::MaybeUninit;
use std::ptr;

use super::bytes::{Sink, Source};
use crate::run::{Layout, Run};

impl Run {
    /// Gathers the run's blocks into `packed` if `GATHERS` is true, and otherwise scatters `packed` into the blocks.
    /// Each block lies at `base` plus its offset, with wrapping arithmetic.
    ///
    /// # Safety
    /// Every block, and `self.len()` bytes at `packed`, must be readable on the source side and writable on the other.
    #[inline(always)]
    pub unsafe fn copy<const GATHERS: bool>(self, base: *mut u8, packed: *mut u8) {
        let places = |size: usize| {
            (0..self.count).map(move |at| {
                let ends = (base.wrapping_add(self.block(at)), packed.wrapping_add(at * size));
                if GATHERS { ends } else { (ends.1, ends.0) }
            })
        };
        // Common block sizes get a loop of their own, in which a block takes a few moves instead of a call of
        // `memmove`.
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
        // SAFETY: `places` yields exactly the blocks and the packed bytes that the caller guarantees to be valid, and
        // `Block` needs no alignment.
        unsafe { by_size!(1 2 4 8 12 16 24 32 40 48 64) }
    }

    /// Like [`Self::copy`], but panics unless the blocks lie inside `spread` and their total fits `packed`.
    ///
    /// # Safety
    /// The destination must come from a `Sink`: `packed` if `GATHERS` is true, and otherwise `spread`.
    #[inline(never)]
    unsafe fn copy_inside<const GATHERS: bool>(self, spread: Source<'_>, packed: Source<'_>) {
        let fits = self.span().is_some_and(|span| span.end <= spread.len());
        assert!(fits && self.len() <= packed.len(), "strided data does not fit its buffer");
        // SAFETY: the assertion above checked both bounds, and the caller guarantees that the destination is writable.
        unsafe { self.copy::<GATHERS>(spread.as_ptr().cast_mut(), packed.as_ptr().cast_mut()) }
    }
}

impl Source<'_> {
    /// Copies the blocks of `run` from this source to the front of `packed`. Panics if either buffer is too short.
    #[inline(always)]
    pub fn gather(self, run: Run, mut packed: Sink<'_>) {
        if run.count == 1 {
            return packed.put(self.slice(run.start..run.start.wrapping_add(run.size)));
        }
        // SAFETY: a gather writes to `packed`, which is a `Sink` and so writable.
        unsafe { run.copy_inside::<true>(self, packed.as_source()) }
    }

    /// Like [`Self::gather`], but appends the blocks to `vec`.
    pub fn gather_to(self, run: Run, vec: &mut Vec<u8>) {
        vec.reserve(run.len());
        // SAFETY: `reserve` made space for `run.len()` more bytes, and `gather` initialises them all before `set_len`.
        unsafe {
            self.gather(run, Sink::from_raw(vec.as_mut_ptr().add(vec.len()), run.len()));
            vec.set_len(vec.len() + run.len());
        }
    }
}

impl Sink<'_> {
    /// Fills the blocks of `run` in this sink from the front of `packed`. Panics if either buffer is too short.
    #[inline(always)]
    pub fn scatter(&mut self, run: Run, packed: Source<'_>) {
        if run.count == 1 {
            let mut block = self.slice(run.start..run.start.wrapping_add(run.size));
            return block.put(packed.slice(0..run.size));
        }
        // SAFETY: a scatter writes to `self`, which is a `Sink` and so writable.
        unsafe { run.copy_inside::<false>(self.as_source(), packed) }
    }
}

/// A writable buffer with gaps: the blocks of `layout`, at offsets from `base`.
pub struct Scattered {
    base: *mut u8,
    layout: Layout,
}

// SAFETY: the caller of `Scattered::new` guarantees that any thread may write the blocks.
unsafe impl Send for Scattered {}

impl Scattered {
    /// Describes a buffer of which only the blocks of `layout` need to exist.
    ///
    /// # Safety
    /// Each block, at its offset from `base`, must meet the conditions of [`Sink::from_raw`].
    pub unsafe fn new(base: *mut u8, layout: Layout) -> Self {
        Self { base, layout }
    }

    /// Scatters `bytes` into the blocks, starting `offset` bytes into the packed data. Returns `None`, and writes
    /// nothing, if the bytes do not fit.
    pub fn put(&mut self, offset: usize, bytes: Source<'_>) -> Option<()> {
        let end = offset.checked_add(bytes.len()).filter(|end| *end <= self.layout.len())?;
        let mut next = bytes.as_ptr().cast_mut();
        for run in self.layout.runs(offset..end) {
            // SAFETY: `run` is part of the layout, which the caller of `new` guarantees to be writable. The runs of
            // `offset..end` total `bytes.len()`, so `next` stays inside `bytes`.
            unsafe { run.copy::<false>(self.base, next) };
            next = next.wrapping_add(run.len());
        }
        Some(())
    }
}
