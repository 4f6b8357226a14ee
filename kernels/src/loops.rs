//! The loops that kernels are made of: one that goes element by element, and one that the compiler turns into SIMD
//! code.
//!
//! "Cells" are the elements being updated. Whatever [`by_simd`] calls must be `#[inline(always)]`, since only code that
//! is inlined into `shm::vectorised` is compiled for AVX2 and AVX-512.

use policy::tuning;
use shm::{Run, Sink, Source, vectorised};
use zerocopy::{FromBytes, IntoBytes};

use crate::number::Sealed;

/// Where a kernel finds the old value of each element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Old {
    /// The cells hold the old values, and are updated in place.
    InCells,
    /// `input[1]` holds the old values instead of compare values, and the cells are only written.
    InInput,
}

/// The 64 bytes that [`update`] works on at a time. Cells and operands may be misaligned, and a peer may write them, so
/// they are copied into a local of this type, which the compiler keeps in registers.
pub type Simd = [u128; 4];

/// Copies the first `len` of `bytes` into a zeroed [`Simd`].
#[inline(always)]
fn load(bytes: Source<'_>, len: usize) -> Simd {
    let mut block = Simd::default();
    Sink::from(block.as_mut_bytes()).put(bytes.slice(0..len));
    block
}

/// Sets each element in the first `len` bytes of `cells` to `new(old, operand, compare)`. `len` must be a constant at
/// the call, so that the copies become plain loads and stores.
///
/// With `IS_CONDITIONAL`, unchanged values are not stored back, since that would undo a put that came in between.
#[inline(always)]
pub fn update<T: Sealed, const IS_CONDITIONAL: bool>(
    mut cells: Sink<'_>,
    input: [Source<'_>; 2],
    old: Old,
    len: usize,
    new: impl Fn(T, T, T) -> T,
) {
    const NOT_WHOLE: &str = "a kernel was given bytes that are not a whole number of elements";
    let old = pick(old == Old::InCells, cells.as_source(), input[1]);
    let (mut values, given) = (load(old, len), [load(input[0], len), load(input[1], len)]);
    let elements =
        |at: usize| <[T]>::ref_from_bytes(&given[at].as_bytes()[..len]).expect(NOT_WHOLE);
    let before = values;
    let bytes = &mut values.as_mut_bytes()[..len];
    for ((cell, operand), compare) in
        <[T]>::mut_from_bytes(bytes).expect(NOT_WHOLE).iter_mut().zip(elements(0)).zip(elements(1))
    {
        *cell = new(*cell, *operand, *compare);
    }
    if !IS_CONDITIONAL || *bytes != before.as_bytes()[..len] {
        cells.put((&*bytes).into());
    }
}

/// [`update`] for a single element, which lies at the start of the cells and of both inputs.
pub type UpdateOne = fn(Sink<'_>, &[Source<'_>; 2], Old);

/// Calls `one` on each element of `size` bytes in `run`, skipping the first `done` bytes of each block, which
/// [`by_simd`] has updated. It is not generic, so all kernels share one copy.
#[inline(never)]
pub fn by_elements(
    mut cells: Sink<'_>,
    run: &Run,
    input: &[Source<'_>; 2],
    old: Old,
    done: usize,
    size: usize,
    one: UpdateOne,
) {
    for (index, at) in
        (0..run.count).flat_map(|index| (done..run.size).step_by(size).map(move |at| (index, at)))
    {
        let (start, packed) = (run.block(index).wrapping_add(at), index * run.size + at);
        one(
            cells.slice(start..start.wrapping_add(size)),
            &input.map(|bytes| bytes.slice(packed..packed + size)),
            old,
        );
    }
}

/// Updates each block of `run` in steps of 64 bytes with the widest SIMD instructions that the processor has. The last
/// `run.size % 64` bytes of a block are left to [`by_elements`].
#[inline(never)]
pub fn by_simd<T: Sealed>(
    mut cells: Sink<'_>,
    run: Run,
    input: [Source<'_>; 2],
    old: Old,
    new: impl Fn(T, T, T) -> T + Copy,
) {
    const STEP: usize = size_of::<Simd>();
    // A reduction's input often comes from a distant core, and the processor's own prefetching starts too slowly for a
    // piece of a few pages.
    let is_prefetched = old == Old::InInput && run.size <= tuning::REDUCTION_PREFETCHED_MAX;
    vectorised(
        #[inline(always)]
        move || {
            for index in 0..run.count {
                let (start, packed) = (run.block(index), index * run.size);
                let mut cells = cells.slice(start..start.wrapping_add(run.size));
                let [mut operands, mut compares] = [
                    input[0].slice(packed..packed + run.size),
                    input[1].slice(packed..packed + run.size),
                ];
                // The three lengths are always equal. Testing that lets the compiler drop the bounds checks in the
                // loop.
                while cells.len() >= STEP
                    && operands.len() == cells.len()
                    && compares.len() == cells.len()
                {
                    if is_prefetched && cells.len() > tuning::REDUCTION_PREFETCH {
                        for input in [operands, compares] {
                            shm::prefetch(input.as_ptr().wrapping_add(tuning::REDUCTION_PREFETCH));
                        }
                    }
                    let input = [operands.skip(STEP), compares.skip(STEP)];
                    update::<T, false>(cells.skip(STEP), input, old, STEP, new);
                }
            }
        },
    );
}

#[inline(always)]
pub fn pick<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}
