//! A private array in which Open MPI's own arithmetic can work on elements that have padding, such as `MPI_DOUBLE_INT`.

use std::ffi::c_int;

use opal_sys::*;
use policy::tuning;

use super::basic::Basic;
use super::operator::Operator;
use crate::datatype::{Packer, Unpacker};

/// Elements of a predefined type, laid out with C's padding.
pub struct Array {
    basic: Basic,
    count: usize,
    extent: usize,
    /// The elements. `u128` gives them the alignment of the widest type.
    memory: Vec<u128>,
}

impl Array {
    /// Allocates `count` elements, all zero.
    pub fn new(basic: Basic, count: usize) -> Self {
        let (extent, _) = basic.extent_and_end();
        Self { basic, count, extent, memory: vec![0; (count * extent).div_ceil(size_of::<u128>())] }
    }

    /// Returns a packer that reads the elements.
    ///
    /// # Safety
    /// The packer borrows the array without a lifetime. It must not be used once the array is dropped, or while the
    /// array is being changed.
    pub unsafe fn packer(&mut self) -> Packer {
        // SAFETY: `new` sized `memory` for `count` elements of this type, and the caller keeps the array alive while
        // the packer is used.
        unsafe { Packer::new(self.memory.as_mut_ptr().cast(), self.count, self.basic.raw.cast()) }
    }

    /// Returns an unpacker that overwrites the elements.
    ///
    /// # Safety
    /// The unpacker borrows the array without a lifetime. It must not be used once the array is dropped, or while
    /// anything else uses the array.
    pub unsafe fn unpacker(&mut self) -> Unpacker {
        // SAFETY: `new` sized `memory` for `count` elements of this type, and the caller keeps the array alive while
        // the unpacker is used.
        unsafe { Unpacker::new(self.memory.as_mut_ptr().cast(), self.count, self.basic.raw.cast()) }
    }

    /// Drops all but the first `count` elements.
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    /// Combines each element with the next element of `operands`, which are unpacked `OPEN_MPI_OP_STEP` at a time to
    /// bound the memory used. Panics if MPI does not define `operator` for the type.
    pub fn reduce(&mut self, operator: Operator, operands: &mut Packer) {
        assert!(
            self.basic.allows(operator),
            "MPI does not define this operation for this datatype"
        );
        let mut given = Self::new(self.basic, tuning::OPEN_MPI_OP_STEP.min(self.count));
        for done in (0..self.count).step_by(tuning::OPEN_MPI_OP_STEP) {
            given.count = tuning::OPEN_MPI_OP_STEP.min(self.count - done);
            // SAFETY: the unpacker ends with its statement, while `given` is alive. `given`, and `self` from element
            // `done` on, both hold `given.count` elements.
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
