//! Classifies a predefined datatype: which operations MPI allows on it, and which type of rsamsh's kernels matches it.

use std::ffi::c_int;
use std::sync::OnceLock;

use kernels::Datatype;
use opal_sys::*;
use shm::{Run, Sink, Source};

use super::operator::Operator;
use crate::datatype::is_predefined;

/// A predefined datatype such as `MPI_INT`, with what a reduction needs to know about it.
#[derive(Clone, Copy)]
pub struct Basic {
    pub(super) raw: *mut ompi_datatype_t,
    /// The operations that MPI defines for this type: one bit for each, numbered by `rsamsh_op`.
    allowed: u16,
    datatype: Option<Datatype>,
}

/// Returns the bits of the operations that MPI defines for a class of types.
fn allowed(class: rsamsh_class) -> u16 {
    const fn bits(first: rsamsh_op, last: rsamsh_op) -> u16 {
        (2 << last) - (1 << first)
    }
    bits(RSAMSH_OP_REPLACE, RSAMSH_OP_NO_OP)
        | match class {
            RSAMSH_CLASS_SIGNED | RSAMSH_CLASS_UNSIGNED => bits(RSAMSH_OP_SUM, RSAMSH_OP_BXOR),
            RSAMSH_CLASS_REAL => bits(RSAMSH_OP_SUM, RSAMSH_OP_PROD),
            RSAMSH_CLASS_COMPLEX => 1 << RSAMSH_OP_SUM | 1 << RSAMSH_OP_PROD,
            RSAMSH_CLASS_LOGICAL => bits(RSAMSH_OP_LAND, RSAMSH_OP_BXOR),
            RSAMSH_CLASS_PAIR => bits(RSAMSH_OP_MAXLOC, RSAMSH_OP_MINLOC),
            _ => 0,
        }
}

/// Returns the kernels' type of this class and size, unless the type is laid out differently from C's.
fn kernel_type(basic: rsamsh_basic, size: usize) -> Option<Datatype> {
    use Datatype::*;
    let types: &[_] = match basic.class {
        _ if !basic.is_like_c => &[],
        RSAMSH_CLASS_SIGNED => &[I8, I16, I32, I64],
        RSAMSH_CLASS_REAL => &[F32, F64, LongDouble],
        RSAMSH_CLASS_COMPLEX => &[ComplexF32, ComplexF64, ComplexLongDouble],
        _ => &[U8, U16, U32, U64],
    };
    types.iter().copied().find(|datatype| datatype.size() == size)
}

/// The results of [`allowed`] and [`kernel_type`] for each named type, by Fortran handle, so that each type is
/// classified only once.
static KNOWN: [OnceLock<(u16, Option<Datatype>)>; RSAMSH_NAMED_TYPES as usize] =
    [const { OnceLock::new() }; _];

impl Basic {
    /// Returns `raw` as a `Basic` if it is a named type that is already in the cache. This calls nothing in C, so fast
    /// paths use it.
    ///
    /// # Safety
    /// `raw` must point to a live datatype.
    #[inline(always)]
    pub unsafe fn known(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller keeps `raw` alive, which is all that `cache_entry` needs.
        let &(allowed, datatype) = unsafe { Self::cache_entry(raw) }?.get()?;
        Some(Self { raw, allowed, datatype })
    }

    /// Returns the entry of [`KNOWN`] for `raw`, or `None` if it is not a named type.
    ///
    /// # Safety
    /// `raw` must point to a live datatype.
    unsafe fn cache_entry(
        raw: *mut ompi_datatype_t,
    ) -> Option<&'static OnceLock<(u16, Option<Datatype>)>> {
        // SAFETY: the caller keeps `raw` alive, and the offset is that of its `int32_t` `d_f_to_c_index`.
        KNOWN
            .get(unsafe { raw.byte_add(RSAMSH_HANDLE_OFFSET as usize).cast::<u32>().read() }
                as usize)
    }

    /// Classifies a type that is not in the cache, and caches the result for a named type. Returns `None` for a derived
    /// type.
    ///
    /// # Safety
    /// `raw` must point to a live datatype.
    unsafe fn classify(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller keeps `raw` alive, and an `ompi_datatype_t` starts with an `opal_datatype_t`.
        unsafe {
            is_predefined(raw.cast()).then_some(())?;
            let size = (*raw.cast::<opal_datatype_t>()).size;
            let classify = || {
                let basic = rsamsh_classify(raw);
                (allowed(basic.class), kernel_type(basic, size))
            };
            let (allowed, datatype) =
                Self::cache_entry(raw).map_or_else(classify, |entry| *entry.get_or_init(classify));
            Some(Self { raw, allowed, datatype })
        }
    }

    /// Returns `raw` as a `Basic`, or `None` if it is a derived type.
    ///
    /// # Safety
    /// `raw` must point to a live datatype.
    #[inline(always)]
    pub unsafe fn new(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller keeps `raw` alive, which is all that `known` and `classify` need.
        unsafe { Self::known(raw).or_else(|| Self::classify(raw)) }
    }

    /// Returns the one predefined type that `datatype` is built from, or `None` if it mixes several.
    ///
    /// # Safety
    /// `datatype` must point to a live datatype.
    #[inline(always)]
    pub unsafe fn within(datatype: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller keeps `datatype` alive, and `rsamsh_single_predefined` returns null or a predefined type,
        // which is never freed.
        unsafe {
            Self::new(datatype).or_else(|| {
                Self::new(
                    Some(rsamsh_single_predefined(datatype)).filter(|found| !found.is_null())?,
                )
            })
        }
    }

    /// Returns the size of one element in bytes, without padding.
    pub fn size(self) -> usize {
        // SAFETY: a `Basic` holds only a predefined type, which lives until MPI ends.
        unsafe { (*self.raw.cast::<opal_datatype_t>()).size }
    }

    /// Whether MPI defines `operator` for this type.
    pub fn allows(self, operator: Operator) -> bool {
        self.allowed >> operator.name & 1 != 0
    }

    /// Returns the matching type of the kernels, if they have one.
    pub fn datatype(self) -> Option<Datatype> {
        self.datatype
    }

    /// The type of the value, if this is one of C's pairs of a value and an `int`, other than that of `long double`.
    pub fn value_of_pair(self) -> Option<Datatype> {
        use Datatype::*;
        // SAFETY: `rsamsh_pair_of` only compares the handle with the predefined ones.
        [F64, I32, F32, I64, I16].get(unsafe { rsamsh_pair_of(self.raw) } as usize).copied()
    }

    /// Whether this is IEEE's type of 16 bits, `MPIX_C_FLOAT16`.
    pub fn is_float16(self) -> bool {
        self.allowed == allowed(RSAMSH_CLASS_REAL) && self.size() == 2
    }

    /// Returns the distance from one element of a C array to the next, and from the start of an element to the end of
    /// its last byte. Only a pair, which may have padding before and after its index, has other values than its size.
    #[inline(always)]
    pub(super) fn extent_and_end(self) -> (usize, usize) {
        let datatype = self.raw.cast::<opal_datatype_t>();
        // SAFETY: a `Basic` holds only a predefined type, which lives until MPI ends. Its bounds start at 0.
        unsafe { ((*datatype).ub as usize, (*datatype).true_ub as usize) }
    }

    /// Returns the length of a C array of `count` elements, without the padding at its end. Returns `None` unless the
    /// count is positive and fits an `int`, as Open MPI's arithmetic needs.
    #[inline(always)]
    pub fn span(self, count: usize) -> Option<usize> {
        let (extent, end) = self.extent_and_end();
        (1..=c_int::MAX as usize).contains(&count).then(|| (count - 1) * extent + end)
    }

    /// Copies `count` elements from one C array to another, and leaves the padding alone.
    #[inline(always)]
    pub fn copy(self, mut to: Sink<'_>, from: Source<'_>, count: usize) {
        let (size, (extent, end)) = (self.size(), self.extent_and_end());
        let span = self.span(count).filter(|span| *span <= to.len().min(from.len()));
        let span = span.expect("an array is too short for its elements");
        if span == count * size {
            return to.put(from.slice(0..span));
        }
        let index = if end == size { 0 } else { size_of::<c_int>() };
        for field in
            [0..size - index, end - index..end].into_iter().filter(|field| !field.is_empty())
        {
            let (first, run) =
                (field.start, Run { stride: extent as isize, count, ..field.into() });
            // SAFETY: both arrays have been checked to hold `count` elements, and `run` is one field of each.
            unsafe {
                run.copy_spaced::<true>(from.as_ptr().cast_mut(), to.as_ptr().add(first), extent)
            };
        }
    }

    /// Combines `operands` into `cells`, two C arrays of `count` elements, with Open MPI's arithmetic.
    #[inline(always)]
    pub fn reduce(self, operator: Operator, cells: Sink<'_>, operands: Source<'_>, count: usize) {
        assert!(
            self.allows(operator)
                && self.span(count).is_some_and(|span| span <= cells.len().min(operands.len())),
            "a reduction was given an operation or lengths that do not suit its datatype"
        );
        // SAFETY: the assertion shows that both buffers hold `count` elements and that the type allows the operation.
        // Open MPI's kernels touch no padding.
        unsafe {
            rsamsh_reduce_local(
                operands.as_ptr().cast(),
                cells.as_ptr().cast(),
                count as c_int,
                self.raw,
                operator.raw,
            )
        };
    }
}
