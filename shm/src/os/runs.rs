//! The loops that copy between blocks with gaps, such as those of a [`Run`], and a contiguous buffer.

use std::mem::MaybeUninit;
use std::ptr;

use super::bytes::{Sink, Source};
use crate::run::{Layout, Run};

/// Defines [`size_class`] and [`copy_blocks`] from rows of `sizes => head + tail`. A block of those sizes is copied as
/// its first `head` and its last `tail` bytes, which takes a few moves and no branch.
macro_rules! size_classes {
    ($($least:literal..=$most:literal => $head:literal + $tail:literal,)*) => {
        /// How many size classes there are. The last is for blocks that are long enough to repay a call of `memmove`.
        pub const SIZE_CLASSES: usize = [$($most),*].len() + 1;

        /// Returns the number of the class of blocks of `size` bytes. [`copy_blocks`] has one loop for each class.
        #[inline]
        pub fn size_class(size: usize) -> usize {
            const LIMITS: [usize; SIZE_CLASSES - 1] = [$($most),*];
            static CLASSES: [u8; LIMITS[SIZE_CLASSES - 2]] = {
                let (mut classes, mut at, mut class) = ([0; _], 0, 0);
                while at < classes.len() {
                    class += (at == LIMITS[class]) as usize;
                    (classes[at], at) = (class as u8, at + 1);
                }
                classes
            };
            CLASSES.get(size.wrapping_sub(1)).map_or(SIZE_CLASSES - 1, |class| *class as usize)
        }

        /// Copies blocks that are all in the [class](size_class) of `size`. Each is given as its place among the gaps,
        /// its packed place and its size. It goes from the first place to the second if `GATHERS`, and else back.
        ///
        /// # Safety
        /// Every block must be in that class, readable on the source side and writable on the other.
        #[inline(always)]
        pub unsafe fn copy_blocks<const GATHERS: bool>(
            size: usize,
            blocks: impl Iterator<Item = (*mut u8, *mut u8, usize)>,
        ) {
            let blocks = blocks.map(|(spread, packed, size)| {
                if GATHERS { (spread, packed, size) } else { (packed, spread, size) }
            });
            // SAFETY: the caller guarantees that each block is valid and has one of the sizes of the arm, none of which
            // is below the arm's head or tail.
            unsafe {
                match size {
                    $($least..=$most => {
                        for (from, to, size) in blocks {
                            copy_ends::<$head, $tail>(from, to, size)
                        }
                    })*
                    _ => blocks.for_each(|(from, to, size)| ptr::copy(from, to, size)),
                }
            }
        }
    };
}

size_classes! {
    1..=1 => 1 + 0,
    2..=2 => 2 + 0,
    3..=3 => 2 + 1,
    4..=4 => 4 + 0,
    5..=7 => 4 + 4,
    8..=8 => 8 + 0,
    9..=11 => 8 + 4,
    12..=12 => 12 + 0,
    13..=15 => 8 + 8,
    16..=16 => 16 + 0,
    17..=23 => 16 + 8,
    24..=24 => 24 + 0,
    25..=31 => 16 + 16,
    32..=32 => 32 + 0,
    33..=48 => 32 + 16,
    49..=64 => 48 + 16,
    65..=80 => 64 + 16,
    81..=96 => 80 + 16,
    97..=128 => 96 + 32,
}

/// Copies the first `HEAD` and the last `TAIL` of `size` bytes.
///
/// # Safety
/// `from` must be readable and `to` writable for `size` bytes, which must be no fewer than `HEAD` or `TAIL`.
#[inline(always)]
unsafe fn copy_ends<const HEAD: usize, const TAIL: usize>(from: *mut u8, to: *mut u8, size: usize) {
    type Raw<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: both parts lie inside the `size` bytes that the caller guarantees, and `Raw` needs no alignment.
    unsafe {
        let head = from.cast::<Raw<HEAD>>().read();
        let tail = from.add(size - TAIL).cast::<Raw<TAIL>>().read();
        to.cast::<Raw<HEAD>>().write(head);
        to.add(size - TAIL).cast::<Raw<TAIL>>().write(tail);
    }
}

impl Run {
    /// Gathers the run's blocks into `packed` if `GATHERS` is true, and otherwise scatters `packed` into the blocks.
    /// Each block lies at `base` plus its offset, with wrapping arithmetic.
    ///
    /// # Safety
    /// Every block, and `self.len()` bytes at `packed`, must be readable on the source side and writable on the other.
    #[inline(always)]
    pub unsafe fn copy<const GATHERS: bool>(self, base: *mut u8, packed: *mut u8) {
        // SAFETY: blocks that are packed `size` bytes apart fill the `self.len()` bytes that the caller guarantees.
        unsafe { self.copy_spaced::<GATHERS>(base, packed, self.size) }
    }

    /// Like [`Self::copy`], but the packed places of the blocks start `spacing` bytes apart.
    ///
    /// # Safety
    /// Every block, and its packed place, must be readable on the source side and writable on the other.
    #[inline(always)]
    pub unsafe fn copy_spaced<const GATHERS: bool>(
        self,
        base: *mut u8,
        packed: *mut u8,
        spacing: usize,
    ) {
        let place =
            |at| (base.wrapping_add(self.block(at)), packed.wrapping_add(at * spacing), self.size);
        // SAFETY: `place` yields exactly the places that the caller guarantees to be valid, and all have one size.
        unsafe { copy_blocks::<GATHERS>(self.size, (0..self.count).map(place)) }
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
