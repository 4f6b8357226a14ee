//! Classifies a predefined datatype: which operations MPI allows on it, and which type of rsamsh's kernels matches it.

use std::ffi::c_int;
use std::sync::OnceLock;

use kernels::Datatype;
use opal_sys::*;
use shm::{Sink, Source};

use super::operator::Operator;
use crate::datatype::is_predefined;

/// A predefined datatype.
#[derive(Clone, Copy)]
pub struct Basic {
    pub(super) raw: *mut ompi_datatype_t,
    /// A bit for each operation that MPI has for it.
    allowed: u16,
    datatype: Option<Datatype>,
}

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

/// What has been found out about each named type.
static KNOWN: [OnceLock<(u16, Option<Datatype>)>; RSAMSH_NAMED_TYPES as usize] =
    [const { OnceLock::new() }; _];

impl Basic {
    /// `raw`, if it is a named type that has been met before.
    ///
    /// # Safety
    /// It must be live.
    #[inline(always)]
    pub unsafe fn known(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller's promise.
        let &(allowed, datatype) = unsafe { Self::cache_entry(raw) }?.get()?;
        Some(Self { raw, allowed, datatype })
    }

    /// # Safety
    /// `raw` must be live.
    #[inline(always)]
    unsafe fn cache_entry(
        raw: *mut ompi_datatype_t,
    ) -> Option<&'static OnceLock<(u16, Option<Datatype>)>> {
        // SAFETY: it is live, and has an `int32_t` there.
        KNOWN
            .get(unsafe { raw.byte_add(RSAMSH_HANDLE_OFFSET as usize).cast::<u32>().read() }
                as usize)
    }

    /// Finds out about a type that is not [known](Self::known).
    ///
    /// # Safety
    /// It must be live.
    unsafe fn classify(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller's promise.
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

    /// `raw`, if it is predefined.
    ///
    /// # Safety
    /// `raw` must be live.
    #[inline(always)]
    pub unsafe fn new(raw: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller keeps the type alive.
        unsafe { Self::known(raw).or_else(|| Self::classify(raw)) }
    }

    /// The one that `datatype` is made of, unless it has several.
    ///
    /// # Safety
    /// It must be live.
    #[inline(always)]
    pub unsafe fn within(datatype: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller's promise, and the search gives null or a live one.
        unsafe {
            Self::new(datatype).or_else(|| {
                Self::new(
                    Some(rsamsh_single_predefined(datatype)).filter(|found| !found.is_null())?,
                )
            })
        }
    }

    /// The bytes of an element, without padding.
    #[inline(always)]
    pub fn size(self) -> usize {
        // SAFETY: it lasts as long as MPI.
        unsafe { (*self.raw.cast::<opal_datatype_t>()).size }
    }

    /// Whether MPI has that operation for it.
    #[inline(always)]
    pub fn allows(self, operator: Operator) -> bool {
        self.allowed >> operator.name & 1 != 0
    }

    /// What the engine has for it.
    #[inline(always)]
    pub fn datatype(self) -> Option<Datatype> {
        self.datatype
    }

    /// Whether `len` packed bytes of it lie just as C's array would, and are few enough for one call of Open MPI's.
    #[inline(always)]
    pub fn is_packed_in(self, len: usize) -> bool {
        // SAFETY: a predefined type lasts as long as MPI.
        let datatype = unsafe { &*self.raw.cast::<opal_datatype_t>() };
        let extent = if len == datatype.size { datatype.true_ub } else { datatype.ub };
        extent == datatype.size as isize && len <= c_int::MAX as usize
    }

    /// Combines `operands` into as many `cells` by Open MPI's arithmetic. They must be [packed](Self::is_packed_in).
    #[inline(always)]
    pub fn reduce(self, operator: Operator, cells: Sink<'_>, operands: Source<'_>) {
        assert!(
            self.allows(operator)
                && self.is_packed_in(cells.len())
                && cells.len() == operands.len(),
            "a reduction was given an operation or lengths that do not suit its datatype"
        );
        let count = (cells.len() / self.size()) as c_int;
        // SAFETY: both hold that many elements, and Open MPI's kernels touch only their members.
        unsafe {
            rsamsh_reduce_local(
                operands.as_ptr().cast(),
                cells.as_ptr().cast(),
                count,
                self.raw,
                operator.raw,
            )
        };
    }
}
