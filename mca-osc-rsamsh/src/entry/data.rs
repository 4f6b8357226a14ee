//! The entry points for puts, gets and accumulates. Open MPI has already returned for a target of `MPI_PROC_NULL`.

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
use shm::{Sink, Source};

use super::state::window;
use crate::error::{Error, Result, code};
use crate::operation::{self, ContiguousOp, OpenMpiOp, Operation, TargetBuffer};

/// The count and datatype that describe one buffer of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    count: Count,
    datatype: *mut Datatype,
}

/// For [`accumulate_kind`]: the call returns the target's old values.
const FETCHES: bool = true;

/// # Safety
/// The arguments must describe an origin buffer that stays readable until the operation completes, as MPI requires.
#[inline(always)]
unsafe fn packer(address: *const c_void, count: Count, datatype: *mut Datatype) -> Packer {
    // SAFETY: the caller passes an origin buffer and its committed datatype, which MPI makes the program keep valid.
    unsafe { Packer::new(address.cast_mut(), count as usize, datatype.cast()) }
}

/// # Safety
/// The arguments must describe a result buffer that stays writable until the operation completes, as MPI requires.
#[inline(always)]
unsafe fn unpacker(address: *const c_void, count: Count, datatype: *mut Datatype) -> Unpacker {
    // SAFETY: the caller passes a result buffer and its committed datatype, and MPI forbids the program to touch the
    // buffer before the operation completes.
    unsafe { Unpacker::new(address.cast_mut(), count as usize, datatype.cast()) }
}

/// # Safety
/// `datatype` must be committed, and stay alive while the result is used.
#[inline(always)]
unsafe fn target(
    rank: c_int,
    displacement: isize,
    count: Count,
    datatype: *mut Datatype,
) -> TargetBuffer {
    // SAFETY: the caller passes the target datatype of the current call, which is committed and alive until it returns.
    let elements = unsafe { Elements::new(count as usize, datatype.cast()) };
    TargetBuffer { rank: rank as usize, displacement, elements }
}

/// The operands of an accumulate. With `MPI_NO_OP` they are empty, since the origin arguments may then be invalid.
///
/// # Safety
/// Unless `operator` is `MPI_NO_OP`, the other arguments must describe an origin buffer that is valid for [`packer`].
#[inline(always)]
unsafe fn operands(
    origin: *const c_void,
    count: Count,
    datatype: *mut Datatype,
    operator: Operator,
) -> Packer {
    if operator.op() == Some(Op::Read) {
        return Source::EMPTY.into();
    }
    // SAFETY: the operation is not `MPI_NO_OP`, so the caller has passed a valid origin buffer.
    unsafe { packer(origin, count, datatype) }
}

/// The length in bytes of each of `buffers`, if all have the same count and datatype and no gaps. Only such a call can
/// take the fast path.
///
/// # Safety
/// The first buffer's datatype must be alive.
#[inline(always)]
unsafe fn plain_len<const N: usize>(buffers: [Shape; N]) -> Option<usize> {
    let Shape { count, datatype } = buffers[0];
    buffers.iter().all(|other| *other == buffers[0]).then_some(())?;
    // SAFETY: the caller passes a datatype of the current call, which Open MPI keeps alive until it returns.
    unsafe { plain_size(datatype.cast()) }?.checked_mul(count as usize)
}

/// Describes a call whose origin buffers are `len` contiguous bytes each.
///
/// # Safety
/// Each of `input` and `result` that `kind` uses must be valid for `len` bytes until the operation completes.
#[inline(always)]
unsafe fn contiguous(
    kind: Kind,
    input: *const c_void,
    result: *mut c_void,
    len: usize,
) -> ContiguousOp<'static> {
    let (has_input, has_result) = (operation::has_input(kind), operation::has_result(kind));
    // SAFETY: only the buffers that `kind` uses are wrapped, and the caller guarantees `len` valid bytes for each.
    unsafe {
        let input = if has_input { Source::from_raw(input.cast(), len) } else { Source::EMPTY };
        ContiguousOp::new(kind, input, has_result.then(|| Sink::from_raw(result.cast(), len)))
    }
}

/// The kind of an accumulate for the fast path, or `None` unless `datatype` is known to have a kernel for `op`.
///
/// # Safety
/// `datatype` and `op` must be alive.
#[inline(always)]
unsafe fn accumulate_kind(datatype: *mut Datatype, op: *mut RawOp, fetches: bool) -> Option<Kind> {
    // SAFETY: the caller passes the datatype of the current call, which Open MPI keeps alive until it returns.
    let basic = unsafe { Basic::known(datatype) }?;
    // SAFETY: the caller passes the operation of the current call, which Open MPI keeps alive until it returns.
    let (datatype, operator) = (basic.datatype()?, unsafe { Operator::from_raw(op) });
    let op = operator.op().filter(|op| basic.allows(operator) && (fetches || *op != Op::Read))?;
    Some(Kind::Vector(Action { op, datatype, fetches }))
}

/// Tries the fast path of an accumulate on a named type that has no kernel. `origin` and `result` are the address and
/// the shape of those buffers, which must equal that of `target`.
///
/// # Safety
/// The arguments must be those of Open MPI's current call.
#[inline(always)]
unsafe fn accumulate_arrays(
    origin: (*const c_void, Shape),
    result: Option<(*mut c_void, Shape)>,
    (rank, displacement, target): (c_int, isize, Shape),
    op: *mut RawOp,
    win: *mut RawWin,
) -> Option<Result> {
    // SAFETY: Open MPI keeps the datatype and the operation of its call alive until it returns.
    let (basic, operator) = unsafe { (Basic::new(target.datatype)?, Operator::from_raw(op)) };
    let (count, has_input) = (target.count as usize, operator.op() != Some(Op::Read));
    let suits = basic.datatype().is_none()
        && basic.allows(operator)
        && (!has_input || origin.1 == target)
        && result.map_or(has_input, |(_, shape)| shape == target);
    let span = basic.span(count).filter(|_| suits)?;
    // SAFETY: `win` is one of our windows. Each buffer that the call uses holds `count` elements of `basic`, which
    // reach over `span` bytes, and MPI makes the program keep it valid.
    unsafe {
        let input = if has_input { Source::from_raw(origin.0.cast(), span) } else { Source::EMPTY };
        let result = result.map(|(address, _)| Sink::from_raw(address.cast(), span));
        let op = OpenMpiOp { basic, operator };
        window(win).accumulate_arrays(rank as usize, displacement, op, count, input, result)
    }
}

/// The kind of a compare-and-swap on an element of `size` bytes. It compares bits, so the unsigned integer of that size
/// serves every datatype.
#[inline(always)]
fn swap_kind(size: usize) -> Option<Kind> {
    let datatype = [Element::U64, Element::U32, Element::U16, Element::U8]
        .into_iter()
        .find(|bits| bits.size() == size)?;
    Some(Kind::Vector(Action { op: Op::SwapIfEq, datatype, fetches: true }))
}

/// Defines the entry point `$name`, and `$requesting` if the call has a form that returns a request. `$contiguous`
/// gives the call as a `ContiguousOp` and its length, or leaves by `?` if it is not one. `$otherwise` handles any call.
/// An accumulate also gives `$arrays`, its fast path for the types without a kernel.
///
/// The entry point tries mapped memory first, then `shipped`, and then `any`. Each is a function of its own, so that
/// the faster ones need not save the registers that the slower ones use.
macro_rules! entry {
    ($name:ident $(and $requesting:ident)?, $rank:ident, $displacement:ident, $win:ident: $parameters:tt, $contiguous:expr, $otherwise:expr $(, $arrays:expr)?) => {
        entry!(@plain $name, $rank, $displacement, $win: $parameters, $contiguous, $otherwise $(, $arrays)?);
        $(entry!(@requesting $requesting, $name, $rank, $win: $parameters);)?
    };
    (@plain $name:ident, $rank:ident, $displacement:ident, $win:ident: ($($argument:ident: $type:ty),*), $contiguous:expr, $otherwise:expr $(, $arrays:expr)?) => {
        pub unsafe extern "C" fn $name($($argument: $type,)* $win: *mut RawWin) -> c_int {
            #[inline(always)]
            #[allow(unused_variables, clippy::too_many_arguments)]
            unsafe fn fast<const SHIPS: bool>($($argument: $type,)* $win: *mut RawWin) -> Option<()> {
                // SAFETY: the arguments are those of Open MPI's call: `$win` is one of our windows, the handles are
                // alive, and MPI makes the program keep its buffers valid until the operation completes.
                unsafe {
                    let (contiguous, len) = $contiguous;
                    window($win).issue_contiguous::<SHIPS>($rank as usize, $displacement, contiguous, len)
                }
            }
            #[inline(never)]
            unsafe extern "C" fn shipped($($argument: $type,)* $win: *mut RawWin) -> c_int {
                // SAFETY: each path gets the arguments of Open MPI's call unchanged, while it lasts.
                unsafe {
                    $(if let Some(outcome) = $arrays {
                        return code(outcome);
                    })?
                    fast::<true>($($argument,)* $win).map_or_else(|| any($($argument,)* $win), |()| OPAL_SUCCESS)
                }
            }
            #[inline(never)]
            unsafe extern "C" fn any($($argument: $type,)* $win: *mut RawWin) -> c_int {
                // SAFETY: `$win` is one of our windows, Open MPI keeps the handles alive during its call, and MPI makes
                // the program keep its buffers valid until the operation completes.
                code(unsafe { $otherwise })
            }
            // SAFETY: `fast` and `shipped` get the arguments of Open MPI's call unchanged, while it lasts.
            unsafe {
                fast::<false>($($argument,)* $win).map_or_else(|| shipped($($argument,)* $win), |()| OPAL_SUCCESS)
            }
        }
    };
    (@requesting $requesting:ident, $name:ident, $rank:ident, $win:ident: ($($argument:ident: $type:ty),*)) => {
        pub unsafe extern "C" fn $requesting($($argument: $type,)* $win: *mut RawWin, place: *mut *mut Request) -> c_int {
            // SAFETY: Open MPI passes the same arguments as for `$name`, and a writable `place` for the request.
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
    let len = plain_len([Shape { count: origin_count, datatype: origin_type }, Shape { count, datatype }])?;
    (contiguous(Kind::Put, origin, null_mut(), len), len)
}, {
    let operation = Operation::put(packer(origin, origin_count, origin_type));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

entry!(get and rget, rank, displacement, win: (
    origin: *mut c_void, origin_count: Count, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype
), {
    let len = plain_len([Shape { count: origin_count, datatype: origin_type }, Shape { count, datatype }])?;
    (contiguous(Kind::Get, null_mut(), origin, len), len)
}, {
    let operation = Operation::get(unpacker(origin, origin_count, origin_type));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

entry!(accumulate and raccumulate, rank, displacement, win: (
    origin: *const c_void, origin_count: Count, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype, op: *mut RawOp
), {
    let len = plain_len([Shape { count: origin_count, datatype: origin_type }, Shape { count, datatype }])?;
    (contiguous(accumulate_kind(datatype, op, !FETCHES)?, origin, null_mut(), len), len)
}, {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands(origin, origin_count, origin_type, operator);
    window(win).accumulate(target, Basic::within(datatype), operator, input, None)
}, {
    let origin = (origin, Shape { count: origin_count, datatype: origin_type });
    accumulate_arrays(origin, None, (rank, displacement, Shape { count, datatype }), op, win)
});

entry!(get_accumulate and rget_accumulate, rank, displacement, win: (
    origin: *const c_void, origin_count: Count, origin_type: *mut Datatype,
    result: *mut c_void, result_count: Count, result_type: *mut Datatype,
    rank: c_int, displacement: isize, count: Count, datatype: *mut Datatype, op: *mut RawOp
), {
    let (kind, target) = (accumulate_kind(datatype, op, FETCHES)?, Shape { count, datatype });
    let input = if operation::has_input(kind) { Shape { count: origin_count, datatype: origin_type } } else { target };
    let len = plain_len([target, input, Shape { count: result_count, datatype: result_type }])?;
    (contiguous(kind, origin, result, len), len)
}, {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands(origin, origin_count, origin_type, operator);
    let result = unpacker(result, result_count, result_type);
    window(win).accumulate(target, Basic::within(datatype), operator, input, Some(result))
}, {
    let origin = (origin, Shape { count: origin_count, datatype: origin_type });
    let result = (result, Shape { count: result_count, datatype: result_type });
    accumulate_arrays(origin, Some(result), (rank, displacement, Shape { count, datatype }), op, win)
});

entry!(fetch_and_op, rank, displacement, win: (
    origin: *const c_void, result: *mut c_void, datatype: *mut Datatype,
    rank: c_int, displacement: isize, op: *mut RawOp
), {
    let (kind, len) = (accumulate_kind(datatype, op, FETCHES)?, Elements::new(1, datatype.cast()).len());
    (contiguous(kind, origin, result, len), len)
}, {
    Basic::new(datatype).ok_or(Error::Type).and_then(|basic| {
        let (target, operator) = (target(rank, displacement, 1, datatype), Operator::from_raw(op));
        let (input, result) = (operands(origin, 1, datatype, operator), unpacker(result, 1, datatype));
        window(win).accumulate(target, Some(basic), operator, input, Some(result))
    })
}, {
    let one = Shape { count: 1, datatype };
    accumulate_arrays((origin, one), Some((result, one)), (rank, displacement, one), op, win)
});

entry!(compare_and_swap, rank, displacement, win: (
    origin: *const c_void, compare: *const c_void, result: *mut c_void, datatype: *mut Datatype,
    rank: c_int, displacement: isize
), {
    let len = Basic::known(datatype).and(plain_size(datatype.cast()))?;
    let input = [origin, compare].map(|value| Source::from_raw(value.cast(), len));
    (ContiguousOp { input, ..contiguous(swap_kind(len)?, origin, result, len) }, len)
}, {
    Basic::new(datatype).and(plain_size(datatype.cast())).and_then(swap_kind).ok_or(Error::Type).and_then(|kind| {
        let (input, result) = (packer(origin, 1, datatype), unpacker(result, 1, datatype));
        let operation = Operation { kind, input, result, compare: packer(compare, 1, datatype).in_place() };
        window(win).issue(target(rank, displacement, 1, datatype), operation)
    })
});
