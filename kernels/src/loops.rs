//! The loops that kernels are made of. A block of elements is updated in the widest steps that fit it: 64 bytes, 16
//! bytes, or single elements.
//!
//! "Cells" are the elements being updated. Whatever [`Blocks::by_simd`] calls must be `#[inline(always)]`, since only code
//! that is inlined into `shm::vectorised` is compiled for AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use policy::tuning;
use shm::{Run, Sink, Source, vectorised};
use zerocopy::{FromBytes, IntoBytes};

use crate::long_double::CLoop;
use crate::number::Sealed;

/// Where a kernel finds the old value of each element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Old {
    /// The cells hold the old values, and are updated in place.
    InCells,
    /// `input[1]` holds the old values instead of compare values, and the cells are only written.
    InInput,
}

/// The 64 bytes of the widest step. Cells and operands may be misaligned, and a peer may write them, so they are copied
/// into a local of this type, which the compiler keeps in registers.
type Simd = [u128; 4];
const WIDE: usize = size_of::<Simd>();
/// The bytes of a step in a shorter block, which every processor has vector instructions for.
const NARROW: usize = 16;

/// The loop for one operation on one type. It takes the fields of [`Blocks`] one by one, so that they are passed in
/// registers, and has the conditions of [`Blocks::new`].
pub type Kernel = unsafe fn(*mut u8, *const u8, *const u8, *const u8, usize, &Further);

/// How many blocks follow the first, and how far each one's cells lie from those before.
pub struct Further {
    count: usize,
    stride: isize,
}

/// Makes the [`Kernel`] that runs `$update` on its [`Blocks`].
macro_rules! block_kernel {
    (|$blocks:ident| $update:expr) => {
        Some(|cells, old, operands, compares, len, rest| {
            use $crate::loops::Blocks;
            let inputs = [old, operands, compares];
            #[allow(unsafe_code)]
            // SAFETY: the caller of a `Kernel` meets the conditions of `new`.
            let $blocks = unsafe { Blocks::new(cells, inputs, len, rest) };
            $update
        })
    };
}
pub(crate) use block_kernel;

/// Has `kernel` update all of `cells`. `input` has an operand and a compare value for each element, and may be `cells`
/// itself. Panics if an input is too short.
#[inline(always)]
pub fn run(kernel: Kernel, cells: Sink<'_>, input: [Source<'_>; 2], old: Old) {
    let (len, cells) = (cells.len(), cells.as_ptr());
    let [operands, compares] = [input[0].slice(0..len).as_ptr(), input[1].slice(0..len).as_ptr()];
    let old = pick(old == Old::InCells, cells.cast_const(), compares);
    // SAFETY: `cells` is writable and the inputs are readable for `len` bytes, and there is no further block.
    unsafe { kernel(cells, old, operands, compares, len, &Further { count: 0, stride: 0 }) }
}

/// Like [`run`], but updates the blocks of `run` in `cells`, in place. Panics unless there are some, all inside `cells`.
#[inline(always)]
pub fn run_strided(kernel: Kernel, cells: Sink<'_>, run: Run, input: [Source<'_>; 2]) {
    let fits = run.span().is_some_and(|span| span.end <= cells.len());
    assert!(fits, "strided data does not fit its buffer");
    let [operands, compares] = input.map(|input| input.slice(0..run.len()).as_ptr());
    let (first, further) = (
        cells.as_ptr().wrapping_add(run.start),
        Further { count: run.count - 1, stride: run.stride },
    );
    // SAFETY: every block lies in `cells`, which are also the old values, and the inputs have bytes for all blocks.
    unsafe { kernel(first, first, operands, compares, run.size, &further) }
}

/// Evenly spaced blocks of cells, with packed inputs.
#[derive(Clone, Copy)]
pub struct Blocks<'a>(Block, &'a Further);

impl<'a> Blocks<'a> {
    /// # Safety
    /// Each block must have `len` writable bytes of cells, and as many old values at the same stride. The other two
    /// inputs must have `len` bytes for each block.
    #[inline(always)]
    pub unsafe fn new(
        cells: *mut u8,
        [old, operands, compares]: [*const u8; 3],
        len: usize,
        further: &'a Further,
    ) -> Self {
        Self(Block { cells, old, operands, compares, len }, further)
    }

    #[inline(always)]
    fn for_each(self, update: impl Fn(Block)) {
        let Self(mut block, &Further { mut count, stride }) = self;
        loop {
            update(block);
            let Some(fewer) = count.checked_sub(1) else { return };
            // Hiding the length keeps the compiler from preparing this loop, which most calls leave at once.
            (count, block.len) = (fewer, black_box(block.len));
            block.cells = block.cells.wrapping_offset(stride);
            block.old = block.old.wrapping_offset(stride);
            block.operands = block.operands.wrapping_add(block.len);
            block.compares = block.compares.wrapping_add(block.len);
        }
    }

    /// Stores the operands in the cells.
    #[inline(always)]
    pub fn write(self) {
        self.for_each(|Block { cells, operands, len, .. }| {
            // SAFETY: a block has `len` bytes at both addresses.
            unsafe { Sink::from_raw(cells, len).put(Source::from_raw(operands, len)) }
        })
    }

    /// Leaves each block to a loop in C.
    #[inline(always)]
    pub fn by_c(self, CLoop { update, size }: CLoop) {
        assert!(self.0.len.is_multiple_of(size), "{NOT_WHOLE}");
        // SAFETY: a block has `len` bytes at each address, and the loop touches no others.
        self.for_each(|block| unsafe { update(block.cells, block.old, block.operands, block.len) })
    }

    /// Sets each element to `new(old, operand, compare)`, one by one.
    ///
    /// With `IS_CONDITIONAL`, unchanged values are not stored back, since that would undo a put that came in between.
    #[inline(always)]
    pub fn by_elements<T: Sealed, const IS_CONDITIONAL: bool>(
        self,
        new: impl Fn(T, T, T) -> T + Copy,
    ) {
        self.for_each(
            #[inline(always)]
            |block| block.by_elements::<T, IS_CONDITIONAL>(new),
        )
    }

    /// Like [`Self::by_elements`], but with the widest SIMD instructions that the processor has and a block can fill.
    #[inline(always)]
    pub fn by_simd<T: Sealed>(self, new: impl Fn(T, T, T) -> T + Copy) {
        let len = self.0.len;
        if len < NARROW.max(2 * size_of::<T>()) || !len.is_multiple_of(size_of::<T>()) {
            self.by_elements::<T, false>(new)
        } else if len < WIDE {
            // SAFETY: each block has at least `NARROW` bytes.
            self.for_each(
                #[inline(always)]
                |block| unsafe { block.finish::<T, NARROW>(0, new) },
            )
        } else {
            // SAFETY: each block has at least `WIDE` bytes.
            unsafe { by_simd_wide(self, new) }
        }
    }
}

/// The long blocks of [`Blocks::by_simd`]. It is a function of its own, so that a test can find it in the plugin's code.
///
/// # Safety
/// Each block must have at least `WIDE` bytes.
#[inline(never)]
unsafe fn by_simd_wide<T: Sealed>(blocks: Blocks<'_>, new: impl Fn(T, T, T) -> T + Copy) {
    vectorised(
        #[inline(always)]
        || {
            blocks.for_each(
                #[inline(always)]
                // SAFETY: the caller guarantees `WIDE` bytes, and `start_wide` leaves that many.
                |block| unsafe { block.finish::<T, WIDE>(block.start_wide(new), new) },
            )
        },
    )
}

/// Contiguous cells and their inputs, with `len` valid bytes at each address.
#[derive(Clone, Copy)]
struct Block {
    cells: *mut u8,
    old: *const u8,
    operands: *const u8,
    compares: *const u8,
    len: usize,
}

const NOT_WHOLE: &str = "a kernel was given bytes that are not a whole number of elements";

impl Block {
    /// Returns the old and the new values of the `len` bytes at the offset `at`. `len` must be a constant at the call, so
    /// that the copies become plain loads.
    ///
    /// # Safety
    /// The block must have `at + len` bytes.
    #[inline(always)]
    unsafe fn compute<T: Sealed>(
        self,
        at: usize,
        len: usize,
        new: impl Fn(T, T, T) -> T,
    ) -> [Simd; 2] {
        let mut loaded = [Simd::default(); 3];
        for (to, from) in loaded.iter_mut().zip([self.old, self.operands, self.compares]) {
            let to = to.as_mut_bytes()[..len].as_mut_ptr();
            // SAFETY: the caller guarantees `at + len` bytes in each input, and `to` is a local of `len` bytes.
            unsafe { from.add(at).copy_to_nonoverlapping(to, len) };
        }
        let mut values = loaded[0];
        let elements = |input: usize| {
            <[T]>::ref_from_bytes(&loaded[input].as_bytes()[..len]).expect(NOT_WHOLE)
        };
        let cells = <[T]>::mut_from_bytes(&mut values.as_mut_bytes()[..len]).expect(NOT_WHOLE);
        for ((cell, operand), compare) in cells.iter_mut().zip(elements(1)).zip(elements(2)) {
            *cell = new(*cell, *operand, *compare);
        }
        [loaded[0], values]
    }

    /// Stores the first `len` bytes of `values` in the cells at the offset `at`.
    ///
    /// # Safety
    /// The block must have `at + len` bytes.
    #[inline(always)]
    unsafe fn store(self, at: usize, len: usize, values: Simd) {
        // SAFETY: the caller guarantees `at + len` cells, and `values` is a local.
        unsafe {
            self.cells.add(at).copy_from_nonoverlapping(values.as_bytes()[..len].as_ptr(), len)
        }
    }

    #[inline(always)]
    fn by_elements<T: Sealed, const IS_CONDITIONAL: bool>(self, new: impl Fn(T, T, T) -> T + Copy) {
        let (size, mut at) = (size_of::<T>(), 0);
        assert!(self.len.is_multiple_of(size), "{NOT_WHOLE}");
        while at < self.len {
            // SAFETY: the block has whole elements, so one starts at `at`.
            unsafe {
                let [before, after] = self.compute(at, size, new);
                if !IS_CONDITIONAL || after.as_bytes()[..size] != before.as_bytes()[..size] {
                    self.store(at, size, after);
                }
            }
            // This keeps the compiler from vectorising the loop, which gets no long blocks of the common operations.
            compiler_fence(SeqCst);
            at += size;
        }
    }

    /// Updates `STEP` bytes at each of two offsets. The steps may overlap, so both are computed before either is stored.
    ///
    /// # Safety
    /// Both steps must lie within the block.
    #[inline(always)]
    unsafe fn two_steps<T: Sealed, const STEP: usize>(
        self,
        [first, second]: [usize; 2],
        new: impl Fn(T, T, T) -> T + Copy,
    ) {
        // SAFETY: the caller guarantees both steps.
        unsafe {
            let ([_, one], [_, other]) =
                (self.compute(first, STEP, new), self.compute(second, STEP, new));
            self.store(first, STEP, one);
            self.store(second, STEP, other);
        }
    }

    /// Updates the block from the offset `at` on, in steps of `STEP` bytes, of which the last ends with the block.
    ///
    /// # Safety
    /// The block must have at least `at + STEP` bytes.
    #[inline(always)]
    unsafe fn finish<T: Sealed, const STEP: usize>(
        self,
        mut at: usize,
        new: impl Fn(T, T, T) -> T + Copy,
    ) {
        // SAFETY: at least `STEP` bytes follow `at` at the start, as the caller guarantees, and after each step.
        unsafe {
            while at + 2 * STEP < self.len {
                self.store(at, STEP, self.compute(at, STEP, new)[1]);
                compiler_fence(SeqCst);
                at += STEP;
            }
            self.two_steps::<T, STEP>([at, self.len - STEP], new);
        }
    }

    /// Updates the front of a long block several steps at a time, and returns the offset at which it has stopped, with at
    /// least `WIDE` bytes left. Its stores fill whole cache lines if the alignment of the cells allows it.
    #[inline(always)]
    fn start_wide<T: Sealed>(self, new: impl Fn(T, T, T) -> T + Copy) -> usize {
        const STEPS: usize = 4;
        let (mut at, misaligned) = (0, self.cells.addr() % WIDE / size_of::<T>() * size_of::<T>());
        if self.len < (STEPS + 1) * WIDE {
            return at;
        }
        if misaligned > 0 {
            // SAFETY: both steps lie in the first `2 * WIDE` bytes, and the block has more.
            unsafe { self.two_steps::<T, WIDE>([0, WIDE - misaligned], new) };
            at = 2 * WIDE - misaligned;
        }
        // A reduction's input often comes from a distant core, and the processor's own prefetching starts too slowly for
        // a piece of a few pages.
        let is_prefetched =
            self.old == self.compares && self.len <= tuning::REDUCTION_PREFETCHED_MAX;
        if !is_prefetched && self.len > tuning::UNROLLED_BLOCK_MAX {
            return at;
        }
        let prefetched =
            pick(is_prefetched, self.len.saturating_sub(tuning::REDUCTION_PREFETCH), 0);
        while at + (STEPS + 1) * WIDE <= self.len {
            if at < prefetched {
                for step in 0..STEPS {
                    let ahead = at + step * WIDE + tuning::REDUCTION_PREFETCH;
                    shm::prefetch(self.old.wrapping_add(ahead));
                    shm::prefetch(self.operands.wrapping_add(ahead));
                }
            }
            for _ in 0..STEPS {
                // SAFETY: the loop's condition keeps all `STEPS` steps within the block.
                unsafe { self.store(at, WIDE, self.compute(at, WIDE, new)[1]) };
                at += WIDE;
            }
        }
        at
    }
}

#[inline(always)]
pub fn pick<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}
