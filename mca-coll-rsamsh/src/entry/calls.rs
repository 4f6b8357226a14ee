//! The entry points of MPI's collectives. One row of a table gives a collective's arguments and what they mean, and
//! makes its blocking, non-blocking and persistent form.

use std::ffi::{c_int, c_void};

use opal::call_collective;
use opal::counts::{Count, Offsets, PerRank, PerRankArray};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
    ompi_info_t as Info, ompi_op_t as RawOp, ompi_request_t as RawRequest,
};
use pastey::paste;
use schedules::{CallKind, Goal};

use super::blocking;
use super::describe::Caller;
use super::requests;
use super::state::Target;
use crate::buffer::Buffer;
use crate::channel::Purpose;
use crate::combiner::Combiner;

type Src = *const c_void;
type Dst = *mut c_void;
type Type = *mut Datatype;
type Types = *const Type;
type Op = *mut RawOp;

/// The one block of a buffer.
///
/// # Safety
/// As for [`Buffer::new`]. The same holds for the functions below, whose arrays must have an entry for each index that
/// the returned function is called with.
#[inline(always)]
unsafe fn one(address: Src, count: Count, datatype: Type) -> Buffer {
    // SAFETY: the caller guarantees the buffer.
    unsafe { Buffer::new(address, count as usize, datatype) }
}

/// Blocks of one count that follow each other, as in `MPI_Gather`.
#[inline(always)]
unsafe fn even(address: Src, count: Count, datatype: Type) -> impl Fn(usize) -> Buffer {
    move |at| {
        // SAFETY: the caller guarantees the buffer.
        unsafe { one(address, 0, datatype) }.block(at as isize * count as isize, count as usize)
    }
}

/// Blocks with a count and a displacement each, as in `MPI_Gatherv`.
#[inline(always)]
unsafe fn uneven(
    address: Src,
    counts: PerRank,
    starts: PerRank,
    datatype: Type,
) -> impl Fn(usize) -> Buffer {
    // SAFETY: the caller guarantees the buffer and the entries of both arrays.
    move |at| unsafe { one(address, 0, datatype).block(starts.at(at), counts.at(at) as usize) }
}

/// Blocks with a count, a displacement in bytes and a type each, as in `MPI_Alltoallw`.
#[inline(always)]
unsafe fn typed(
    address: Src,
    counts: PerRank,
    starts: impl PerRankArray,
    types: Types,
) -> impl Fn(usize) -> Buffer {
    // SAFETY: the caller guarantees the buffer and the entries of all three arrays.
    move |at| unsafe {
        Buffer::new(
            address.wrapping_byte_offset(starts.at(at)),
            counts.at(at) as usize,
            *types.add(at),
        )
    }
}

/// `blocks`, unless their `address` is `MPI_IN_PLACE`.
#[inline(always)]
fn unless_in_place<T>(address: Src, blocks: T) -> Option<T> {
    (address != crate::buffer::IN_PLACE).then_some(blocks)
}

/// Defines an entry point that makes a request for `purpose`, or else calls the previous module's `function`.
macro_rules! request_entry {
    ($name:ident, $purpose:ident, $function:ident, $kind:ident($($argument:ident: $type:ty),*) $(+ $info:ident)?,
        |$caller:ident| $description:expr) => { paste! {
        pub unsafe extern "C" fn $name(
            $($argument: $type,)* comm: *mut Comm, $($info: *mut Info,)? place: *mut *mut RawRequest, module: *mut Module,
        ) -> c_int {
            // SAFETY: Open MPI passes live handles, the module that `query` made, and a writable `place`. MPI requires
            // the buffers and arrays to be valid on the ranks where they are significant, and only those ranks access
            // them. The arrays are read before this returns, and the request retains the types and the operation.
            unsafe {
                let describe = |$caller: Caller<'_>| $description;
                requests::make(Target::new(comm, module), CallKind::$kind, Purpose::$purpose, place, describe, |other| {
                    call_collective!(other, $function, [<$function _module>]($($argument),*; $($info,)? place))
                })
            }
        }
    }};
}

/// Defines three entry points for each row, and [`install`]. A row gives the collective's name, its `CallKind`, its MPI
/// arguments, and its description.
macro_rules! collectives {
    (|$caller:ident| $($name:ident, $kind:ident($($argument:ident: $type:ty),*) => $description:expr;)*) => { paste! {
        $(
            unsafe extern "C" fn $name($($argument: $type,)* comm: *mut Comm, module: *mut Module) -> c_int {
                // SAFETY: Open MPI passes live handles and the module that `query` made. MPI requires the buffers and
                // arrays to be valid on the ranks where they are significant, and only those ranks access them.
                unsafe {
                    blocking::run(
                        Target::new(comm, module),
                        CallKind::$kind,
                        #[inline(always)]
                        move |$caller: Caller<'_>| $description,
                        |other| call_collective!(other, [<coll_ $name>], [<coll_ $name _module>]($($argument),*)),
                    )
                }
            }
            request_entry!([<i $name>], NonBlocking, [<coll_i $name>], $kind($($argument: $type),*), |$caller| $description);
            request_entry!([<$name _init>], Persistent, [<coll_ $name _init>], $kind($($argument: $type),*) + info,
                |$caller| $description);
        )*

        /// Fills in all of `module`'s collectives.
        pub fn install(module: &mut Module) {
            $(
                module.[<coll_ $name>] = Some($name);
                module.[<coll_i $name>] = Some([<i $name>]);
                module.[<coll_ $name _init>] = Some([<$name _init>]);
            )*
        }
    }};
}

collectives! { |caller|
    barrier, Barrier() => caller.barrier();
    bcast, Bcast(data: Dst, count: Count, ty: Type, root: c_int) => caller.broadcast(one(data, count, ty), root as usize);

    reduce, Reduce(src: Src, dst: Dst, count: Count, ty: Type, op: Op, root: c_int) =>
        caller.reduce(Combiner::new(op, ty), [one(src, count, ty), one(dst, count, ty)], Goal::Whole(Some(root as usize)));
    allreduce, Allreduce(src: Src, dst: Dst, count: Count, ty: Type, op: Op) =>
        caller.reduce(Combiner::new(op, ty), [one(src, count, ty), one(dst, count, ty)], Goal::Whole(None));
    scan, Scan(src: Src, dst: Dst, count: Count, ty: Type, op: Op) =>
        caller.reduce(Combiner::new(op, ty), [one(src, count, ty), one(dst, count, ty)], Goal::Prefix { is_inclusive: true });
    exscan, Exscan(src: Src, dst: Dst, count: Count, ty: Type, op: Op) =>
        caller.reduce(Combiner::new(op, ty), [one(src, count, ty), one(dst, count, ty)], Goal::Prefix { is_inclusive: false });
    reduce_scatter, ReduceScatter(src: Src, dst: Dst, counts: PerRank, ty: Type, op: Op) =>
        caller.reduce_scatter(Combiner::new(op, ty), [one(src, 0, ty), one(dst, 0, ty)], |rank| counts.at(rank) as usize);
    reduce_scatter_block, ReduceScatterBlock(src: Src, dst: Dst, count: Count, ty: Type, op: Op) =>
        caller.reduce_scatter(Combiner::new(op, ty), [one(src, 0, ty), one(dst, 0, ty)], |_| count as usize);

    gather, Gather(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type, root: c_int) =>
        caller.gather(one(src, count, ty), even(dst, dst_count, dst_ty), Some(root as usize));
    gatherv, Gatherv(src: Src, count: Count, ty: Type, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_ty: Type, root: c_int) =>
        caller.gather(one(src, count, ty), uneven(dst, dst_counts, dst_starts, dst_ty), Some(root as usize));
    allgather, Allgather(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type) =>
        caller.gather(one(src, count, ty), even(dst, dst_count, dst_ty), None);
    allgatherv, Allgatherv(src: Src, count: Count, ty: Type, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_ty: Type) =>
        caller.gather(one(src, count, ty), uneven(dst, dst_counts, dst_starts, dst_ty), None);
    scatter, Scatter(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type, root: c_int) =>
        caller.scatter(even(src, count, ty), one(dst, dst_count, dst_ty), root as usize);
    scatterv, Scatterv(src: Src, counts: PerRank, starts: PerRank, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type, root: c_int) =>
        caller.scatter(uneven(src, counts, starts, ty), one(dst, dst_count, dst_ty), root as usize);
    alltoall, Alltoall(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type) =>
        caller.exchange(unless_in_place(src, even(src, count, ty)), even(dst, dst_count, dst_ty));
    alltoallv, Alltoallv(src: Src, counts: PerRank, starts: PerRank, ty: Type, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_ty: Type) =>
        caller.exchange(unless_in_place(src, uneven(src, counts, starts, ty)), uneven(dst, dst_counts, dst_starts, dst_ty));
    alltoallw, Alltoallw(src: Src, counts: PerRank, starts: PerRank, types: Types, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_types: Types) =>
        caller.exchange(unless_in_place(src, typed(src, counts, starts, types)), typed(dst, dst_counts, dst_starts, dst_types));

    neighbor_allgather, NeighborAllgather(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type) =>
        caller.neighbours(|_| one(src, count, ty), even(dst, dst_count, dst_ty));
    neighbor_allgatherv, NeighborAllgatherv(src: Src, count: Count, ty: Type, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_ty: Type) =>
        caller.neighbours(|_| one(src, count, ty), uneven(dst, dst_counts, dst_starts, dst_ty));
    neighbor_alltoall, NeighborAlltoall(src: Src, count: Count, ty: Type, dst: Dst, dst_count: Count, dst_ty: Type) =>
        caller.neighbours(even(src, count, ty), even(dst, dst_count, dst_ty));
    neighbor_alltoallv, NeighborAlltoallv(src: Src, counts: PerRank, starts: PerRank, ty: Type, dst: Dst, dst_counts: PerRank, dst_starts: PerRank, dst_ty: Type) =>
        caller.neighbours(uneven(src, counts, starts, ty), uneven(dst, dst_counts, dst_starts, dst_ty));
    neighbor_alltoallw, NeighborAlltoallw(src: Src, counts: PerRank, starts: Offsets, types: Types, dst: Dst, dst_counts: PerRank, dst_starts: Offsets, dst_types: Types) =>
        caller.neighbours(typed(src, counts, starts, types), typed(dst, dst_counts, dst_starts, dst_types));
}
