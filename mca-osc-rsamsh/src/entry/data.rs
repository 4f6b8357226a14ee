//! The entry points that move data. Open MPI has dealt with `MPI_PROC_NULL`.

use std::ffi::{c_int, c_void};

use engine::{Action, Datatype as Element, Kind, Op};
use opal::datatype::{Elements, Packer, Unpacker};
use opal::reduction::{Basic, Operator};
use opal::window::Win;
use opal_sys::{
    OPAL_SUCCESS, ompi_datatype_t as Datatype, ompi_op_t as RawOp, ompi_request_t as Request,
    ompi_win_t as RawWin, rsamsh_libmpi,
};
use shm::Source;

use super::state::window;
use crate::error::{Error, Result, code};
use crate::operation::Operation;
use crate::window::Target;

/// An address, a count and a datatype.
type Buffer = (*const c_void, c_int, *mut Datatype);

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
    count: c_int,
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

/// Defines an entry point from an expression that uses its arguments, and then its form with a request.
macro_rules! with_request {
    ($name:ident, $requesting:ident, $rank:ident, $win:ident: ($($argument:ident: $type:ty),*) => $outcome:expr) => {
        pub unsafe extern "C" fn $name($($argument: $type,)* $win: *mut RawWin) -> c_int {
            // SAFETY: these are Open MPI's arguments.
            code(unsafe { $outcome })
        }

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

with_request!(put, rput, rank, win: (
    origin: *const c_void, origin_count: c_int, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: c_int, datatype: *mut Datatype
) => {
    let operation = Operation::put(packer((origin, origin_count, origin_type)));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

with_request!(get, rget, rank, win: (
    origin: *mut c_void, origin_count: c_int, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: c_int, datatype: *mut Datatype
) => {
    let operation = Operation::get(unpacker((origin, origin_count, origin_type)));
    window(win).issue(target(rank, displacement, count, datatype), operation)
});

with_request!(accumulate, raccumulate, rank, win: (
    origin: *const c_void, origin_count: c_int, origin_type: *mut Datatype,
    rank: c_int, displacement: isize, count: c_int, datatype: *mut Datatype, op: *mut RawOp
) => {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands((origin, origin_count, origin_type), operator);
    window(win).accumulate(target, (Basic::within(datatype), operator), input, None)
});

with_request!(get_accumulate, rget_accumulate, rank, win: (
    origin: *const c_void, origin_count: c_int, origin_type: *mut Datatype,
    result: *mut c_void, result_count: c_int, result_type: *mut Datatype,
    rank: c_int, displacement: isize, count: c_int, datatype: *mut Datatype, op: *mut RawOp
) => {
    let (target, operator) = (target(rank, displacement, count, datatype), Operator::from_raw(op));
    let input = operands((origin, origin_count, origin_type), operator);
    let result = unpacker((result, result_count, result_type));
    window(win).accumulate(target, (Basic::within(datatype), operator), input, Some(result))
});

pub unsafe extern "C" fn fetch_and_op(
    origin: *const c_void,
    result: *mut c_void,
    datatype: *mut Datatype,
    rank: c_int,
    displacement: isize,
    op: *mut RawOp,
    win: *mut RawWin,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let Some(basic) = Basic::new(datatype) else { return code(Err(Error::Type)) };
        let (target, operator) = (target(rank, displacement, 1, datatype), Operator::from_raw(op));
        let (input, result) =
            (operands((origin, 1, datatype), operator), unpacker((result, 1, datatype)));
        code(window(win).accumulate(target, (Some(basic), operator), input, Some(result)))
    }
}

/// It compares bits.
fn swap_of(basic: Option<Basic>) -> Result<Action> {
    let size = basic.ok_or(Error::Type)?.size();
    let datatype = [Element::U64, Element::U32, Element::U16, Element::U8]
        .into_iter()
        .find(|bits| bits.size() == size);
    Ok(Action { op: Op::SwapIfEq, datatype: datatype.ok_or(Error::Type)?, fetches: true })
}

pub unsafe extern "C" fn compare_and_swap(
    origin: *const c_void,
    compare: *const c_void,
    result: *mut c_void,
    datatype: *mut Datatype,
    rank: c_int,
    displacement: isize,
    win: *mut RawWin,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    code(unsafe {
        swap_of(Basic::new(datatype)).and_then(|action| {
            let (input, result) = (packer((origin, 1, datatype)), unpacker((result, 1, datatype)));
            let compare = Some(packer((compare, 1, datatype)).in_place().ok_or(Error::Type)?);
            let operation = Operation { kind: Kind::Vector(action), input, result, compare };
            window(win).issue(target(rank, displacement, 1, datatype), operation)
        })
    })
}
