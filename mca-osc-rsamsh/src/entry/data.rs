//! The entry points that move data. Open MPI has dealt with `MPI_PROC_NULL`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use engine::Kind;
use kernels::{Action, Datatype as Element, Op};
use opal::counts::Count;
use opal::datatype::{Elements, Packer, Unpacker, plain_size};
use opal::reduction::{Basic, Operator};
use opal::window::Win;
use opal_sys::{
    OPAL_SUCCESS, ompi_datatype_t as Datatype, ompi_op_t as RawOp, ompi_request_t as Request,
    ompi_win_t as RawWin, rsamsh_libmpi,
};
use shm::{Access, Sink, Source};

use super::state::window;
use crate::error::{Error, code};
use crate::operation::{self, Operation, Piece};
use crate::window::Target;

/// An address, a count and a datatype.
type Buffer = (*const c_void, Count, *mut Datatype);

// Each of these is safe for the arguments of a call from Open MPI, which the program keeps valid until a flush.

#[inline(always)]
unsafe fn packer((address, count, datatype): Buffer) -> Packer {
    // SAFETY: see above.
    unsafe { Packer::new(address.cast_mut(), count as usize, datatype.cast()) }
}

#[inline(always)]
unsafe fn unpacker((address, count, datatype): Buffer) -> Unpacker {
    // SAFETY: see above.
    unsafe { Unpacker::new(address.cast_mut(), count as usize, datatype.cast()) }
}

#[inline(always)]
unsafe fn target(
    rank: c_int,
    displacement: isize,
    count: Count,
    datatype: *mut Datatype,
) -> Target {
    // SAFETY: see above.
    let elements = unsafe { Elements::new(count as usize, datatype.cast()) };
    Target { rank: rank as usize, displacement, elements }
}

/// `MPI_NO_OP` may come with no origin at all.
#[inline(always)]
unsafe fn operands(origin: Buffer, operator: Operator) -> Packer {
    // SAFETY: see above.
    if operator.op() == Some(Op::Read) { Source::EMPTY.into() } else { unsafe { packer(origin) } }
}

/// The length of each of these buffers, if they are alike and have no gaps.
#[inline(always)]
unsafe fn plain_len<const N: usize>(buffers: [(Count, *mut Datatype); N]) -> Option<usize> {
    let (count, datatype) = buffers[0];
    buffers.iter().all(|other| *other == buffers[0]).then_some(())?;
    // SAFETY: see above.
    unsafe { plain_size(datatype.cast()) }?.checked_mul(count as usize)
}

#[inline(always)]
unsafe fn piece(
    kind: Kind,
    input: *const c_void,
    result: *mut c_void,
    len: usize,
) -> Piece<'static> {
    let (has_input, has_result) = (operation::has_input(kind), operation::has_result(kind));
    if shm::is_sanitized() {
        Access::Load.check(input.cast(), if has_input { len } else { 0 });
        Access::Store.check(result.cast(), if has_result { len } else { 0 });
    }
    // SAFETY: see above.
    unsafe {
        let input = if has_input { Source::from_raw(input.cast(), len) } else { Source::EMPTY };
        Piece::new(kind, input, has_result.then(|| Sink::from_raw(result.cast(), len)))
    }
}

/// An accumulate, if its type is known to have a kernel for it.
#[inline(always)]
unsafe fn vector(datatype: *mut Datatype, op: *mut RawOp, fetches: bool) -> Option<Kind> {
    // SAFETY: see above.
    let basic = unsafe { Basic::known(datatype) }?;
    // SAFETY: Open MPI keeps the operation alive during its call.
    let (datatype, operator) = (basic.datatype()?, unsafe { Operator::from_raw(op) });
    let op = operator.op().filter(|op| basic.allows(operator) && (fetches || *op != Op::Read))?;
    Some(Kind::Vector(Action { op, datatype, fetches }))
}

/// It compares bits.
#[inline(always)]
fn swap(size: usize) -> Option<Kind> {
    let datatype = [Element::U64, Element::U32, Element::U16, Element::U8]
        .into_iter()
        .find(|bits| bits.size() == size)?;
    Some(Kind::Vector(Action { op: Op::SwapIfEq, datatype, fetches: true }))
}

/// Defines an entry point from two expressions that use its arguments: the call as a piece and its length, if it is
/// one, and how it is done otherwise. Each way is a function, so that the faster need not save what the slower use.
macro_rules! entry {
    ($name:ident $(and $requesting:ident)?, $rank:ident, $displacement:ident, $win:ident: $parameters:tt, $piece:expr, $otherwise:expr) => {
        entry!(@plain $name, $rank, $displacement, $win: $parameters, $piece, $otherwise);
        $(entry!(@requesting $requesting, $name, $rank, $win: $parameters);)?
    };
    (@plain $name:ident, $rank:ident, $displacement:ident, $win:ident: ($($argument:ident: $type:ty),*), $piece:expr, $otherwise:expr) => {
        pub unsafe extern "C" fn $name($($argument: $type,)* $win: *mut RawWin) -> c_int {
            #[inline(always)]
            #[allow(unused_variables, clippy::too_many_arguments)]
            unsafe fn fast<const SHIPS: bool>($($argument: $type,)* $win: *mut RawWin) -> Option<()> {
                // SAFETY: these are Open MPI's arguments.
                unsafe {
                    let (piece, len) = $piece;
                    window($win).issue_piece::<SHIPS>($rank as usize, $displacement, piece, len)
                }
            }
            #[inline(never)]
            unsafe extern "C" fn shipped($($argument: $type,)* $win: *mut RawWin) -> c_int {
                // SAFETY: as above.
                unsafe { fast::<true>($($argument,)* $win).map_or_else(|| any($($argument,)* $win), |()| OPAL_SUCCESS) }
            }
            #[inline(never)]
            unsafe extern "C" fn any($($argument: $type,)* $win: *mut RawWin) -> c_int {
                // SAFETY: as above.
                code(unsafe { $otherwise })
            }
            // SAFETY: as above.
            unsafe {
                fast::<false>($($argument,)* $win).map_or_else(|| shipped($($argument,)* $win), |()| OPAL_SUCCESS)
            }
        }
    };
    (@requesting $requesting:ident, $name:ident, $rank:ident, $win:ident: ($($argument:ident: $type:ty),*)) => {
        pub unsafe extern "C" fn $requesting($($argument: $type,)* $win: *mut RawWin, place: *mut *mut Request) -> c_int {
            // SAFETY: these are Open MPI's arguments.
            unsafe {
                match $name($($argument,)* $win) {
                    OPAL_SUCCESS => code(window($win).request(Win::from_raw($win), $rank as usize).map(|request| {
                        *place = request.unwrap_or_else(|| rsamsh_libmpi().empty_request)
                    })),
                    error => error,
                }
            }
        }
    };
}

entry!(put and rput, rank, displacement, win: (
    origin: *const c_void, origin_count: Count, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype
), {
    let len = plain_len([(origin_count, origin_type), (count, datatype)])?;
    (piece(Kind::Put, origin, null_mut(), len), len)
}, {
    let operation = Operation::put(packer((origin, origin_count, origin_type)));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

entry!(get and rget, rank, displacement, win: (
    origin: *mut c_void, origin_count: Count, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype
), {
    let len = plain_len([(origin_count, origin_type), (count, datatype)])?;
    (piece(Kind::Get, null_mut(), origin, len), len)
}, {
    let operation = Operation::get(unpacker((origin, origin_count, origin_type)));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

entry!(accumulate and raccumulate, rank, displacement, win: (
    origin: *const c_void, origin_count: Count, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype, op: *mut RawOp
), {
    let len = plain_len([(origin_count, origin_type), (count, datatype)])?;
    (piece(vector(datatype, op, false)?, origin, null_mut(), len), len)
}, {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands((origin, origin_count, origin_type), operator);
    window(win).accumulate(target, (Basic::within(datatype), operator), input, None)
});

entry!(get_accumulate and rget_accumulate, rank, displacement, win: (
    origin: *const c_void, origin_count: Count, origin_type: *mut Datatype,
    result: *mut c_void, result_count: Count, result_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype, op: *mut RawOp
), {
    let (kind, target) = (vector(datatype, op, true)?, (count, datatype));
    let given = if operation::has_input(kind) { (origin_count, origin_type) } else { target };
    let len = plain_len([target, given, (result_count, result_type)])?;
    (piece(kind, origin, result, len), len)
}, {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands((origin, origin_count, origin_type), operator);
    let result = unpacker((result, result_count, result_type));
    window(win).accumulate(target, (Basic::within(datatype), operator), input, Some(result))
});

entry!(fetch_and_op, rank, displacement, win: (
    origin: *const c_void, result: *mut c_void, datatype: *mut Datatype,
    rank: c_int, displacement: isize, op: *mut RawOp
), {
    let (kind, len) = (vector(datatype, op, true)?, Elements::new(1, datatype.cast()).len());
    (piece(kind, origin, result, len), len)
}, {
    Basic::new(datatype).ok_or(Error::Type).and_then(|basic| {
        let (target, operator) = (target(rank, displacement, 1, datatype), Operator::from_raw(op));
        let (input, result) = (operands((origin, 1, datatype), operator), unpacker((result, 1, datatype)));
        window(win).accumulate(target, (Some(basic), operator), input, Some(result))
    })
});

entry!(compare_and_swap, rank, displacement, win: (
    origin: *const c_void, compare: *const c_void, result: *mut c_void, datatype: *mut Datatype,
    rank: c_int, displacement: isize
), {
    let len = Basic::known(datatype).and(plain_size(datatype.cast()))?;
    let input = [origin, compare].map(|value| Source::from_raw(value.cast(), len));
    (Piece { input, ..piece(swap(len)?, origin, result, len) }, len)
}, {
    Basic::new(datatype).and(plain_size(datatype.cast())).and_then(swap).ok_or(Error::Type).and_then(|kind| {
        let (input, result) = (packer((origin, 1, datatype)), unpacker((result, 1, datatype)));
        let operation = Operation { kind, input, result, compare: packer((compare, 1, datatype)).in_place() };
        window(win).issue(target(rank, displacement, 1, datatype), operation)
    })
});
