//! A private array in which Open MPI's own arithmetic can work on elements that have padding, such as `MPI_DOUBLE_INT`.

use std::ffi::c_int;

use opal_sys::*;
use policy::tuning;

use super::basic::Basic;
use super::operator::Operator;
use crate::datatype::{Packer, Unpacker};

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
        assert!(
            self.basic.allows(operator),
            "MPI does not define this operation for this datatype"
        );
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
