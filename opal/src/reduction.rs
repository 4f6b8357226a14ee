//! MPI's predefined operations and types, and which of the engine's kernels do their arithmetic.

use std::ffi::c_int;

use engine::{Datatype, Op};
use opal_sys::*;

use crate::datatype::{Packer, Unpacker};

/// An `MPI_Op`.
#[derive(Clone, Copy)]
pub struct Operator {
    raw: *mut ompi_op_t,
    name: rsamsh_op,
}

impl Operator {
    /// # Safety
    /// `raw` must be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut ompi_op_t) -> Self {
        // SAFETY: it only compares.
        Self { raw, name: unsafe { rsamsh_op_of(raw) } }
    }

    /// What the engine has for it.
    #[inline(always)]
    pub fn op(self) -> Option<Op> {
        use Op::*;
        const IN_ORDER: [Op; RSAMSH_OP_MAXLOC as usize] = [
            Sum, Write, Read, Max, Min, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr,
            BitXor,
        ];
        IN_ORDER.get(self.name as usize).copied()
    }
}

/// A predefined datatype.
#[derive(Clone, Copy)]
pub struct Basic {
    raw: *mut ompi_datatype_t,
    description: rsamsh_basic,
}

impl Basic {
    /// `datatype`, if it is one.
    ///
    /// # Safety
    /// It must be live.
    #[inline(always)]
    pub unsafe fn new(datatype: *mut ompi_datatype_t) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let flags = i32::from((*datatype.cast::<opal_datatype_t>()).flags);
            (flags & RSAMSH_DATATYPE_IS_PREDEFINED != 0)
                .then(|| Self { raw: datatype, description: rsamsh_classify(datatype) })
        }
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
        const fn bits(first: rsamsh_op, last: rsamsh_op) -> u32 {
            (2 << last) - (1 << first)
        }
        let allowed = match self.description.class {
            RSAMSH_CLASS_SIGNED | RSAMSH_CLASS_UNSIGNED => bits(RSAMSH_OP_SUM, RSAMSH_OP_BXOR),
            RSAMSH_CLASS_REAL => bits(RSAMSH_OP_SUM, RSAMSH_OP_PROD),
            RSAMSH_CLASS_COMPLEX => 1 << RSAMSH_OP_SUM | 1 << RSAMSH_OP_PROD,
            RSAMSH_CLASS_LOGICAL => bits(RSAMSH_OP_LAND, RSAMSH_OP_BXOR),
            RSAMSH_CLASS_PAIR => bits(RSAMSH_OP_MAXLOC, RSAMSH_OP_MINLOC),
            _ => 0,
        };
        (allowed | bits(RSAMSH_OP_REPLACE, RSAMSH_OP_NO_OP)) >> operator.name & 1 != 0
    }

    /// What the engine has for it.
    #[inline(always)]
    pub fn datatype(self) -> Option<Datatype> {
        use Datatype::*;
        let by_size: &[_] = match self.description.class {
            _ if !self.description.is_like_c => &[],
            RSAMSH_CLASS_SIGNED => &[Some(I8), Some(I16), Some(I32), Some(I64)],
            RSAMSH_CLASS_REAL => &[None, None, Some(F32), Some(F64), Some(LongDouble)],
            RSAMSH_CLASS_COMPLEX => {
                &[None, None, None, Some(ComplexF32), Some(ComplexF64), Some(ComplexLongDouble)]
            }
            _ => &[Some(U8), Some(U16), Some(U32), Some(U64)],
        };
        by_size
            .get(self.size().trailing_zeros() as usize)
            .copied()?
            .filter(|found| found.size() == self.size())
    }
}

/// Elements of a predefined type as C lays them out, for Open MPI's own arithmetic.
pub struct Array {
    basic: Basic,
    count: usize,
    extent: usize,
    memory: Vec<u128>,
}

impl Array {
    /// `count` zeros.
    pub fn new(basic: Basic, count: usize) -> Self {
        let datatype = basic.raw.cast::<opal_datatype_t>();
        // SAFETY: it lasts as long as MPI.
        let extent = unsafe { (*datatype).ub.abs_diff((*datatype).lb) };
        Self { basic, count, extent, memory: vec![0; (count * extent).div_ceil(size_of::<u128>())] }
    }

    /// # Safety
    /// Nothing from the result may be used once the array is gone, or while it is otherwise changed.
    pub unsafe fn packer(&mut self) -> Packer {
        // SAFETY: the memory holds that many, and the caller's promise.
        unsafe { Packer::new(self.memory.as_mut_ptr().cast(), self.count, self.basic.raw.cast()) }
    }

    /// # Safety
    /// As for [`Self::packer`].
    pub unsafe fn unpacker(&mut self) -> Unpacker {
        // SAFETY: as above.
        unsafe { Unpacker::new(self.memory.as_mut_ptr().cast(), self.count, self.basic.raw.cast()) }
    }

    /// Keeps at most its first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    /// Combines each element with the next of `operands`, by an operation that the type allows.
    pub fn reduce(&mut self, operator: Operator, operands: &mut Packer) {
        const STEP: usize = 4096;
        assert!(self.basic.allows(operator));
        let mut given = Self::new(self.basic, STEP.min(self.count));
        for done in (0..self.count).step_by(STEP) {
            given.count = STEP.min(self.count - done);
            // SAFETY: the unpacker is used at once, and both arrays have that many from there on.
            unsafe {
                given.unpacker().unpack_from(operands);
                let (cells, count) =
                    (self.memory.as_mut_ptr().byte_add(done * self.extent), given.count as c_int);
                rsamsh_reduce_local(
                    given.memory.as_ptr().cast(),
                    cells.cast(),
                    count,
                    self.basic.raw,
                    operator.raw,
                );
            }
        }
    }
}
