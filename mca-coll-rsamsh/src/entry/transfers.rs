//! The entry points for the collectives that only move bytes.
//!
//! Most bindings skip a count of 0, which another rank may give as an empty type. Such a call must take no step here.

use std::ffi::{c_int, c_void};

use opal::call_collective;
use opal::counts::{Array, Count, PerRank};
use opal::datatype::{Elements, Packer, Unpacker};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
    rsamsh_byte,
};
use shm::LINE;

use super::state::{Call, Formed, IN_PLACE, dispatch};
use super::two_level::{self, AcrossHosts};
use crate::team::{Readers, Result, Team};
use crate::transfer::Transfer;

/// A buffer of the program's. Whoever makes one vouches for it, for as long as it is used.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: *mut c_void,
    pub count: Count,
    pub datatype: *mut Datatype,
}

impl Buffer {
    /// # Safety
    /// Unless it is `MPI_IN_PLACE` or is never used, it must be as MPI demands for that use.
    #[inline(always)]
    pub unsafe fn new(address: *const c_void, count: Count, datatype: *mut Datatype) -> Self {
        Self { address: address.cast_mut(), count, datatype }
    }

    #[inline(always)]
    fn unless_in_place(self) -> Option<Self> {
        (self.address.cast_const() != IN_PLACE).then_some(self)
    }

    #[inline(always)]
    fn elements(self) -> Elements {
        // SAFETY: the promise to `new`.
        unsafe { Elements::new(self.count as usize, self.datatype.cast()) }
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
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

    /// So many elements, from an index on.
    #[inline(always)]
    fn block(self, index: isize, count: Count) -> Self {
        Self {
            address: self.address.wrapping_byte_offset(index * self.elements().extent()),
            count,
            ..self
        }
    }

    /// Each rank's block, where they are alike and follow each other.
    #[inline(always)]
    fn even(self) -> impl Fn(usize) -> Self {
        move |rank| self.block(rank as isize * self.count as isize, self.count)
    }

    /// # Safety
    /// If the result is used, both arrays must have an entry for each rank.
    #[inline(always)]
    unsafe fn uneven(self, counts: PerRank, displacements: PerRank) -> impl Fn(usize) -> Self {
        // SAFETY: the caller's promise.
        move |rank| unsafe { self.block(displacements.at(rank), counts.at(rank) as Count) }
    }
}

#[inline(always)]
pub fn broadcast(team: &Team, buffer: Buffer, root: usize) -> Result {
    if root == team.rank {
        team.broadcast(buffer.packer())
    } else {
        team.receive_broadcast(root, buffer.unpacker())
    }
}

/// To a root, or else to all.
#[inline(always)]
fn collect(
    Formed { team, transfer, .. }: &mut Formed,
    given: Buffer,
    rooms: impl Fn(usize) -> Buffer,
    root: Option<usize>,
) -> Result {
    let given = given.unless_in_place();
    if root != Some(team.rank) {
        transfer.parts.push(given.unwrap_or_else(|| rooms(team.rank)).packer());
    }
    if root.is_none_or(|root| root == team.rank) {
        transfer.own = given.map(|given| (given.packer(), rooms(team.rank).unpacker()));
        transfer.rooms.extend(team.others().map(|rank| (rank, rooms(rank).unpacker())));
    }
    team.transfer(transfer, root.map_or(Readers::All, Readers::One), false)
}

#[inline(always)]
fn add_parts(team: &Team, transfer: &mut Transfer, blocks: impl Fn(usize) -> Buffer) {
    transfer.parts.extend(
        (0..team.members.len()).filter(|rank| *rank != team.rank).map(|rank| blocks(rank).packer()),
    );
}

#[inline(always)]
fn distribute(
    Formed { team, transfer, .. }: &mut Formed,
    blocks: impl Fn(usize) -> Buffer,
    room: Buffer,
    root: usize,
) -> Result {
    if root == team.rank {
        transfer.own = room.unless_in_place().map(|room| (blocks(root).packer(), room.unpacker()));
        add_parts(team, transfer, blocks);
    } else {
        transfer.rooms.push((root, room.unpacker()));
    }
    team.transfer(transfer, Readers::All, true)
}

/// In place, there are no `blocks`, and what is sent is first copied aside.
#[inline(always)]
fn exchange(
    Formed { team, transfer, .. }: &mut Formed,
    blocks: Option<impl Fn(usize) -> Buffer>,
    rooms: impl Fn(usize) -> Buffer,
) -> Result {
    let mut copies = Vec::new();
    if let Some(blocks) = blocks {
        transfer.own = Some((blocks(team.rank).packer(), rooms(team.rank).unpacker()));
        add_parts(team, transfer, blocks);
    } else {
        add_parts(team, transfer, &rooms);
        for part in &mut transfer.parts {
            let mut copy = vec![0; part.len()];
            part.pack(copy.as_mut_slice().into());
            // SAFETY: the bytes stay where they are until the transfer is over.
            *part =
                unsafe { Packer::new(copy.as_mut_ptr().cast(), copy.len(), rsamsh_byte().cast()) };
            copies.push(copy);
        }
    }
    transfer.rooms.extend(team.others().map(|rank| (rank, rooms(rank).unpacker())));
    team.transfer(transfer, Readers::All, true)
}

pub unsafe extern "C" fn bcast(
    address: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
    root: c_int,
    comm: *mut Comm,
    module: *mut Module,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let buffer = Buffer::new(address, count, datatype);
        let len = buffer.elements().len();
        if len == 0 {
            return opal_sys::OPAL_SUCCESS;
        }
        let own = |formed: &mut Formed| match formed.hosts {
            None => broadcast(&formed.team, buffer, root as usize),
            Some(_) => two_level::bcast(formed, buffer, root as usize),
        };
        let call = Some(Call { is_brief: len <= LINE, across_hosts: AcrossHosts::with_root(len) });
        dispatch((comm, module), call, own, |other| {
            call_collective!(other, coll_bcast, coll_bcast_module(address, count, datatype, root))
        })
    }
}

/// Defines entry points from when they have nothing to do, and what they else do within one host.
macro_rules! entries {
    ($($name:ident, $function:ident, $module:ident($($argument:ident: $type:ty),*)
        $(, unless $is_empty:expr)? => |$formed:ident| $own:expr;)*) => {$(
        pub unsafe extern "C" fn $name($($argument: $type,)* comm: *mut Comm, module: *mut Module) -> c_int {
            let call = Some(Call { is_brief: false, across_hosts: AcrossHosts::Never });
            // SAFETY: these are Open MPI's arguments.
            unsafe {
                $(if $is_empty {
                    return opal_sys::OPAL_SUCCESS;
                })?
                dispatch((comm, module), call, |$formed| $own, |other| call_collective!(other, $function, $module($($argument),*)))
            }
        }
    )*};
}

type From = *const c_void;
type Into = *mut c_void;
type Type = *mut Datatype;

entries! {
    gather, coll_gather, coll_gather_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type, root: c_int),
        unless Buffer::new(from, count, given).unless_in_place().unwrap_or(Buffer::new(into, room, wanted)).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, room, wanted).even(), Some(root as usize));
    gatherv, coll_gatherv, coll_gatherv_module(from: From, count: Count, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type, root: c_int) =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, 0, wanted).uneven(rooms, places), Some(root as usize));
    allgather, coll_allgather, coll_allgather_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type),
        unless Buffer::new(into, room, wanted).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, room, wanted).even(), None);
    allgatherv, coll_allgatherv, coll_allgatherv_module(from: From, count: Count, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type),
        unless Buffer::new(into, 1, wanted).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, 0, wanted).uneven(rooms, places), None);
    scatter, coll_scatter, coll_scatter_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type, root: c_int),
        unless Buffer::new(into, room, wanted).unless_in_place().unwrap_or(Buffer::new(from, count, given)).is_empty() =>
        |formed| distribute(formed, Buffer::new(from, count, given).even(), Buffer::new(into, room, wanted), root as usize);
    scatterv, coll_scatterv, coll_scatterv_module(from: From, counts: PerRank, starts: PerRank, given: Type, into: Into, room: Count, wanted: Type, root: c_int) =>
        |formed| distribute(formed, Buffer::new(from, 0, given).uneven(counts, starts), Buffer::new(into, room, wanted), root as usize);
    alltoall, coll_alltoall, coll_alltoall_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type) =>
        |formed| exchange(formed, Buffer::new(from, count, given).unless_in_place().map(Buffer::even), Buffer::new(into, room, wanted).even());
    alltoallv, coll_alltoallv, coll_alltoallv_module(from: From, counts: PerRank, starts: PerRank, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type) =>
        |formed| {
            let blocks = Buffer::new(from, 0, given).unless_in_place().map(|all| all.uneven(counts, starts));
            exchange(formed, blocks, Buffer::new(into, 0, wanted).uneven(rooms, places))
        };
}
