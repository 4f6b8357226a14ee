//! The send and receive buffers that the program passes to a collective.

#![allow(unsafe_code)]

use std::ffi::c_void;

use opal::counts::{Count, PerRank, PerRankArray};
use opal::datatype::{Elements, Packer, Unpacker};
use opal_sys::ompi_datatype_t as Datatype;

use crate::error::Result;
use crate::team::Team;

/// Open MPI's value of `MPI_IN_PLACE`.
pub const IN_PLACE: *const c_void = std::ptr::without_provenance(1);

/// The address, count and datatype of a buffer, as an MPI call names them. The methods are safe because [`Self::new`]
/// demands a valid buffer.
#[derive(Clone, Copy)]
pub struct Buffer {
    address: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
}

impl Buffer {
    /// # Safety
    /// While the result is used, `datatype` must be committed and alive, and `address` must be valid for every block
    /// that is packed or unpacked. An argument that is `MPI_IN_PLACE`, or that MPI ignores on this rank, may be wrapped
    /// but must not be accessed.
    pub unsafe fn new(address: *const c_void, count: Count, datatype: *mut Datatype) -> Self {
        Self { address: address.cast_mut(), count, datatype }
    }

    pub fn unless_in_place(self) -> Option<Self> {
        (self.address.cast_const() != IN_PLACE).then_some(self)
    }

    #[inline(always)]
    pub fn elements(self) -> Elements {
        // SAFETY: the caller of `new` keeps `datatype` committed and alive while this buffer is used.
        unsafe { Elements::new(self.count as usize, self.datatype.cast()) }
    }

    pub fn is_empty(self) -> bool {
        self.elements().len() == 0
    }

    #[inline(always)]
    pub fn packer(self) -> Packer {
        // SAFETY: the caller of `new` keeps these elements readable, and their datatype alive, during the collective.
        unsafe { Packer::new(self.address, self.count as usize, self.datatype.cast()) }
    }

    #[inline(always)]
    pub fn unpacker(self) -> Unpacker {
        // SAFETY: the caller of `new` keeps these elements writable, and their datatype alive, during the collective.
        unsafe { Unpacker::new(self.address, self.count as usize, self.datatype.cast()) }
    }

    /// Sends this buffer to all of `team` if this rank is the member `root`, and else receives the root's data into it.
    #[inline(always)]
    pub fn broadcast(self, team: &Team, root: usize) -> Result {
        if root == team.rank {
            team.broadcast(self.packer())
        } else {
            team.receive_broadcast(root, self.unpacker())
        }
    }

    /// The `count` elements that start `index` extents into this buffer.
    #[inline(always)]
    pub fn block(self, index: isize, count: Count) -> Self {
        Self {
            address: self.address.wrapping_byte_offset(index * self.elements().extent()),
            count,
            ..self
        }
    }

    /// Maps a rank to its block, for a call such as `MPI_Gather` whose equal blocks follow each other in rank order.
    pub fn even(self) -> impl Fn(usize) -> Self {
        move |rank| self.block(rank as isize * self.count as isize, self.count)
    }

    /// Maps a rank to its block, for a call such as `MPI_Gatherv` that gives each block's count and displacement.
    ///
    /// # Safety
    /// If the returned function is called, `counts` and `displacements` must have an entry for each rank.
    pub unsafe fn uneven(self, counts: PerRank, displacements: PerRank) -> impl Fn(usize) -> Self {
        // SAFETY: the caller of `uneven` guarantees that both arrays have an entry for each rank of the communicator.
        move |rank| unsafe { self.block(displacements.at(rank), counts.at(rank) as Count) }
    }
}
