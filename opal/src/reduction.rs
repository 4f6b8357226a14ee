//! MPI's predefined operations and types, and which of the engine's kernels do their arithmetic.

use std::ffi::c_int;
use std::sync::OnceLock;

use kernels::{Datatype, Op};
use opal_sys::*;
use policy::tuning;
use shm::{Sink, Source};

use crate::datatype::{Packer, Unpacker, is_predefined};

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

fn engines_type(basic: rsamsh_basic, size: usize) -> Option<Datatype> {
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
        let &(allowed, datatype) = unsafe { Self::memory(raw) }?.get()?;
        Some(Self { raw, allowed, datatype })
    }

    /// # Safety
    /// `raw` must be live.
    #[inline(always)]
    unsafe fn memory(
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
                (allowed(basic.class), engines_type(basic, size))
            };
            let (allowed, datatype) =
                Self::memory(raw).map_or_else(classify, |memory| *memory.get_or_init(classify));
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
                && cells.len() == operands.len()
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
        assert!(self.basic.allows(operator));
        let mut given = Self::new(self.basic, tuning::OPEN_MPI_OP_STEP.min(self.count));
        for done in (0..self.count).step_by(tuning::OPEN_MPI_OP_STEP) {
            given.count = tuning::OPEN_MPI_OP_STEP.min(self.count - done);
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
