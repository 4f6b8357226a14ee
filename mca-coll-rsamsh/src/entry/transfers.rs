//! The entry points for the collectives that only move bytes.
//!
//! Most bindings skip a count of 0, which another rank may give as an empty type. Such a call must take no step here.

use std::ffi::{c_int, c_void};

use opal::call_collective;
use opal::communicator::Communicator;
use opal::counts::{Count, PerRank};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
};

use super::buffer::Buffer;
use super::state::{Claim, Formed, dispatch};
use super::two_level;
use crate::call::{Call, Kind};
use crate::team::{Readers, Result, Team};
use crate::transfer::Transfer;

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
    for rank in 0..team.members.len() {
        if rank != team.rank {
            transfer.parts.push(blocks(rank).packer());
        }
    }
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

/// In place, there are no `blocks`.
#[inline(always)]
fn exchange(
    Formed { team, transfer, .. }: &mut Formed,
    blocks: Option<impl Fn(usize) -> Buffer>,
    rooms: impl Fn(usize) -> Buffer,
) -> Result {
    if let Some(blocks) = blocks {
        transfer.own = Some((blocks(team.rank).packer(), rooms(team.rank).unpacker()));
        add_parts(team, transfer, blocks);
    } else {
        add_parts(team, transfer, &rooms);
        transfer.is_in_place = true;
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
            None => buffer.broadcast(&formed.team, root as usize),
            Some(_) => {
                two_level::bcast(formed, Communicator::from_raw(comm), buffer, root as usize)
            }
        };
        dispatch(
            (comm, module),
            Call::of(Kind::Bcast, Some(root as usize)),
            Claim::Bytes(len),
            own,
            |other| {
                call_collective!(
                    other,
                    coll_bcast,
                    coll_bcast_module(address, count, datatype, root)
                )
            },
        )
    }
}

/// Defines entry points from when they have nothing to do, and what they else do within one host.
macro_rules! entries {
    ($($name:ident, $kind:ident $(from $root:ident)?, $function:ident, $module:ident($($argument:ident: $type:ty),*)
        $(, unless $is_empty:expr)? => |$formed:ident| $own:expr;)*) => {$(
        pub unsafe extern "C" fn $name($($argument: $type,)* comm: *mut Comm, module: *mut Module) -> c_int {
            let call = Call::of(Kind::$kind, None$(.or(Some($root as usize)))?);
            // SAFETY: these are Open MPI's arguments.
            unsafe {
                $(if $is_empty {
                    return opal_sys::OPAL_SUCCESS;
                })?
                dispatch((comm, module), call, Claim::WithinHost, |$formed| $own, |other| call_collective!(other, $function, $module($($argument),*)))
            }
        }
    )*};
}

type From = *const c_void;
type Into = *mut c_void;
type Type = *mut Datatype;

entries! {
    gather, Gather from root, coll_gather, coll_gather_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type, root: c_int),
        unless Buffer::new(from, count, given).unless_in_place().unwrap_or(Buffer::new(into, room, wanted)).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, room, wanted).even(), Some(root as usize));
    gatherv, Gatherv from root, coll_gatherv, coll_gatherv_module(from: From, count: Count, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type, root: c_int) =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, 0, wanted).uneven(rooms, places), Some(root as usize));
    allgather, Allgather, coll_allgather, coll_allgather_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type),
        unless Buffer::new(into, room, wanted).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, room, wanted).even(), None);
    allgatherv, Allgatherv, coll_allgatherv, coll_allgatherv_module(from: From, count: Count, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type),
        unless Buffer::new(into, 1, wanted).is_empty() =>
        |formed| collect(formed, Buffer::new(from, count, given), Buffer::new(into, 0, wanted).uneven(rooms, places), None);
    scatter, Scatter from root, coll_scatter, coll_scatter_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type, root: c_int),
        unless Buffer::new(into, room, wanted).unless_in_place().unwrap_or(Buffer::new(from, count, given)).is_empty() =>
        |formed| distribute(formed, Buffer::new(from, count, given).even(), Buffer::new(into, room, wanted), root as usize);
    scatterv, Scatterv from root, coll_scatterv, coll_scatterv_module(from: From, counts: PerRank, starts: PerRank, given: Type, into: Into, room: Count, wanted: Type, root: c_int) =>
        |formed| distribute(formed, Buffer::new(from, 0, given).uneven(counts, starts), Buffer::new(into, room, wanted), root as usize);
    alltoall, Alltoall, coll_alltoall, coll_alltoall_module(from: From, count: Count, given: Type, into: Into, room: Count, wanted: Type) =>
        |formed| exchange(formed, Buffer::new(from, count, given).unless_in_place().map(Buffer::even), Buffer::new(into, room, wanted).even());
    alltoallv, Alltoallv, coll_alltoallv, coll_alltoallv_module(from: From, counts: PerRank, starts: PerRank, given: Type, into: Into, rooms: PerRank, places: PerRank, wanted: Type) =>
        |formed| {
            let blocks = Buffer::new(from, 0, given).unless_in_place().map(|all| all.uneven(counts, starts));
            exchange(formed, blocks, Buffer::new(into, 0, wanted).uneven(rooms, places))
        };
}
