//! The program's buffers.

use std::ffi::c_void;

use opal::counts::{Array, Count, PerRank};
use opal::datatype::{Elements, Packer, Unpacker};
use opal_sys::ompi_datatype_t as Datatype;

use super::state::IN_PLACE;
use crate::team::{Result, Team};

/// A buffer of the program's. Whoever makes one vouches for it, for as long as it is used.
#[derive(Clone, Copy)]
pub struct Buffer {
    address: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
}

impl Buffer {
    /// # Safety
    /// Unless it is `MPI_IN_PLACE` or is never used, it must be as MPI demands for that use.
    #[inline(always)]
    pub unsafe fn new(address: *const c_void, count: Count, datatype: *mut Datatype) -> Self {
        Self { address: address.cast_mut(), count, datatype }
    }

    #[inline(always)]
    pub fn unless_in_place(self) -> Option<Self> {
        (self.address.cast_const() != IN_PLACE).then_some(self)
    }

    #[inline(always)]
    pub fn elements(self) -> Elements {
        // SAFETY: the promise to `new`.
        unsafe { Elements::new(self.count as usize, self.datatype.cast()) }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.elements().len() == 0
    }

    #[inline(always)]
    pub fn packer(self) -> Packer {
        // SAFETY: the promise to `new`.
        unsafe { Packer::new(self.address, self.count as usize, self.datatype.cast()) }
    }

    #[inline(always)]
    pub fn unpacker(self) -> Unpacker {
        // SAFETY: the promise to `new`.
        unsafe { Unpacker::new(self.address, self.count as usize, self.datatype.cast()) }
    }

    /// Its part in a broadcast from the member `root` of `team`.
    #[inline(always)]
    pub fn broadcast(self, team: &Team, root: usize) -> Result {
        if root == team.rank {
            team.broadcast(self.packer())
        } else {
            team.receive_broadcast(root, self.unpacker())
        }
    }

    /// So many elements, from an index on.
    #[inline(always)]
    pub fn block(self, index: isize, count: Count) -> Self {
        Self {
            address: self.address.wrapping_byte_offset(index * self.elements().extent()),
            count,
            ..self
        }
    }

    /// Each rank's block, where they are alike and follow each other.
    #[inline(always)]
    pub fn even(self) -> impl Fn(usize) -> Self {
        move |rank| self.block(rank as isize * self.count as isize, self.count)
    }

    /// # Safety
    /// If the result is used, both arrays must have an entry for each rank.
    #[inline(always)]
    pub unsafe fn uneven(self, counts: PerRank, displacements: PerRank) -> impl Fn(usize) -> Self {
        // SAFETY: the caller's promise.
        move |rank| unsafe { self.block(displacements.at(rank), counts.at(rank) as Count) }
    }
}
