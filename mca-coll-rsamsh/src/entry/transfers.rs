//! The entry points for the collectives that only move bytes: broadcast, gathers, scatters and all-to-alls.
//!
//! For most of these, Open MPI returns early on a rank whose count is 0. Another rank may describe the same empty call
//! by an empty datatype, and does get here. That rank must take no step, or the two would fall out of step.

use std::ffi::{c_int, c_void};

use opal::call_collective;
use opal::communicator::Communicator;
use opal::counts::{Count, PerRank};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
};

use super::dispatch::{Eligibility, dispatch};
use crate::buffer::Buffer;
use crate::call::{Call, CallKind};
use crate::error::Result;
use crate::forming::Formed;
use crate::team::{Readers, Split, Team};
use crate::transfer::BlockPlan;
use crate::two_level;

/// Runs a gather to `root`, or an allgather if there is none. `send` is this rank's block, and `receives` maps a rank
/// to the place for its block.
#[inline(always)]
fn gather_blocks(
    Formed { team, plan, .. }: &mut Formed,
    send: Buffer,
    receives: impl Fn(usize) -> Buffer,
    root: Option<usize>,
) -> Result {
    let send = send.unless_in_place();
    if root != Some(team.rank) {
        plan.outgoing.push(send.unwrap_or_else(|| receives(team.rank)).packer());
    }
    if root.is_none_or(|root| root == team.rank) {
        plan.own = send.map(|send| (send.packer(), receives(team.rank).unpacker()));
        plan.incoming.extend(team.others().map(|rank| (rank, receives(rank).unpacker())));
    }
    team.move_blocks(plan, root.map_or(Readers::All, Readers::One), Split::OneForAll)
}

/// Adds the block for each other rank to `plan`, in rank order, which is how readers find their part.
#[inline(always)]
fn add_parts(team: &Team, plan: &mut BlockPlan, blocks: impl Fn(usize) -> Buffer) {
    for rank in 0..team.members.len() {
        if rank != team.rank {
            plan.outgoing.push(blocks(rank).packer());
        }
    }
}

/// Runs a scatter from `root`. `blocks` maps a rank to the root's block for it, and `receive` takes this rank's block.
#[inline(always)]
fn scatter_blocks(
    Formed { team, plan, .. }: &mut Formed,
    blocks: impl Fn(usize) -> Buffer,
    receive: Buffer,
    root: usize,
) -> Result {
    if root == team.rank {
        plan.own =
            receive.unless_in_place().map(|receive| (blocks(root).packer(), receive.unpacker()));
        add_parts(team, plan, blocks);
    } else {
        plan.incoming.push((root, receive.unpacker()));
    }
    team.move_blocks(plan, Readers::All, Split::OnePerReader)
}

/// Runs an all-to-all. `blocks` and `receives` map a rank to the block for it and to the place for its block. With
/// `MPI_IN_PLACE`, `blocks` is `None` and the data to send is in `receives`.
#[inline(always)]
fn exchange_blocks(
    Formed { team, plan, .. }: &mut Formed,
    blocks: Option<impl Fn(usize) -> Buffer>,
    receives: impl Fn(usize) -> Buffer,
) -> Result {
    if let Some(blocks) = blocks {
        plan.own = Some((blocks(team.rank).packer(), receives(team.rank).unpacker()));
        add_parts(team, plan, blocks);
    } else {
        add_parts(team, plan, &receives);
        plan.is_in_place = true;
    }
    plan.incoming.extend(team.others().map(|rank| (rank, receives(rank).unpacker())));
    team.move_blocks(plan, Readers::All, Split::OnePerReader)
}

pub unsafe extern "C" fn bcast(
    address: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
    root: c_int,
    comm: *mut Comm,
    module: *mut Module,
) -> c_int {
    // SAFETY: Open MPI passes live handles and the module that `query` made, and MPI requires `address` to hold `count`
    // elements until the call returns. The previous module gets the arguments unchanged.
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
            comm,
            module,
            Call::of(CallKind::Bcast, Some(root as usize)),
            Eligibility::Bytes(len),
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

/// Defines an entry point for each row. A row gives the function's name, its `CallKind`, the previous module's function
/// and module fields, and the MPI arguments. After `unless` comes the test for an empty call, and after `=>` the code
/// that runs the call within one host.
macro_rules! entries {
    ($($name:ident, $kind:ident $(from $root:ident)?, $function:ident, $module:ident($($argument:ident: $type:ty),*)
        $(, unless $is_empty:expr)? => |$formed:ident| $own:expr;)*) => {$(
        pub unsafe extern "C" fn $name($($argument: $type,)* comm: *mut Comm, module: *mut Module) -> c_int {
            let call = Call::of(CallKind::$kind, None$(.or(Some($root as usize)))?);
            // SAFETY: Open MPI passes live handles and the module that `query` made. MPI requires the buffers and the
            // arrays of counts to be valid on the ranks where they are significant, and only those ranks access them.
            unsafe {
                $(if $is_empty {
                    return opal_sys::OPAL_SUCCESS;
                })?
                dispatch(comm, module, call, Eligibility::WithinHost, |$formed| $own, |other| call_collective!(other, $function, $module($($argument),*)))
            }
        }
    )*};
}

type Src = *const c_void;
type Dst = *mut c_void;
type Type = *mut Datatype;

entries! {
    gather, Gather from root, coll_gather, coll_gather_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_count: Count, recv_type: Type, root: c_int),
        unless Buffer::new(src, count, send_type).unless_in_place().unwrap_or(Buffer::new(dst, recv_count, recv_type)).is_empty() =>
        |formed| gather_blocks(formed, Buffer::new(src, count, send_type), Buffer::new(dst, recv_count, recv_type).even(), Some(root as usize));
    gatherv, Gatherv from root, coll_gatherv, coll_gatherv_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_counts: PerRank, displs: PerRank, recv_type: Type, root: c_int) =>
        |formed| gather_blocks(formed, Buffer::new(src, count, send_type), Buffer::new(dst, 0, recv_type).uneven(recv_counts, displs), Some(root as usize));
    allgather, Allgather, coll_allgather, coll_allgather_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_count: Count, recv_type: Type),
        unless Buffer::new(dst, recv_count, recv_type).is_empty() =>
        |formed| gather_blocks(formed, Buffer::new(src, count, send_type), Buffer::new(dst, recv_count, recv_type).even(), None);
    allgatherv, Allgatherv, coll_allgatherv, coll_allgatherv_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_counts: PerRank, displs: PerRank, recv_type: Type),
        unless Buffer::new(dst, 1, recv_type).is_empty() =>
        |formed| gather_blocks(formed, Buffer::new(src, count, send_type), Buffer::new(dst, 0, recv_type).uneven(recv_counts, displs), None);
    scatter, Scatter from root, coll_scatter, coll_scatter_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_count: Count, recv_type: Type, root: c_int),
        unless Buffer::new(dst, recv_count, recv_type).unless_in_place().unwrap_or(Buffer::new(src, count, send_type)).is_empty() =>
        |formed| scatter_blocks(formed, Buffer::new(src, count, send_type).even(), Buffer::new(dst, recv_count, recv_type), root as usize);
    scatterv, Scatterv from root, coll_scatterv, coll_scatterv_module(src: Src, counts: PerRank, starts: PerRank, send_type: Type, dst: Dst, recv_count: Count, recv_type: Type, root: c_int) =>
        |formed| scatter_blocks(formed, Buffer::new(src, 0, send_type).uneven(counts, starts), Buffer::new(dst, recv_count, recv_type), root as usize);
    alltoall, Alltoall, coll_alltoall, coll_alltoall_module(src: Src, count: Count, send_type: Type, dst: Dst, recv_count: Count, recv_type: Type) =>
        |formed| exchange_blocks(formed, Buffer::new(src, count, send_type).unless_in_place().map(Buffer::even), Buffer::new(dst, recv_count, recv_type).even());
    alltoallv, Alltoallv, coll_alltoallv, coll_alltoallv_module(src: Src, counts: PerRank, starts: PerRank, send_type: Type, dst: Dst, recv_counts: PerRank, displs: PerRank, recv_type: Type) =>
        |formed| {
            let blocks = Buffer::new(src, 0, send_type).unless_in_place().map(|all| all.uneven(counts, starts));
            exchange_blocks(formed, blocks, Buffer::new(dst, 0, recv_type).uneven(recv_counts, displs))
        };
}
