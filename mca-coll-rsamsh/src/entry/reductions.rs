//! The entry points for barriers and reductions.

use std::ffi::{c_int, c_void};

use kernels::{Action, Op};
use opal::call_collective;
use opal::collectives::Collectives;
use opal::communicator::Communicator;
use opal::counts::Count;
use opal::reduction::{Basic, Operator};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
    ompi_op_t as RawOp,
};
use shm::{Access, Sink, Source};

use super::state::{Claim, Formed, IN_PLACE, dispatch};
use super::two_level;
use crate::call::{Call, Kind};
use crate::reduce::Reduction;

/// The arguments of a reduction that has a kernel.
#[derive(Clone, Copy)]
struct Arguments {
    input: *const c_void,
    result: *mut c_void,
    len: usize,
    action: Action,
}

impl Arguments {
    /// # Safety
    /// These must be those of a call from Open MPI, for as long as the result is used.
    #[inline(always)]
    unsafe fn new(
        input: *const c_void,
        result: *mut c_void,
        count: Count,
        datatype: *mut Datatype,
        op: *mut RawOp,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let (basic, operator) = unsafe { (Basic::new(datatype)?, Operator::from_raw(op)) };
        let name = operator
            .op()
            .filter(|name| basic.allows(operator) && !matches!(name, Op::Read | Op::Write))?;
        let (input, action) = (
            if input == IN_PLACE { result } else { input },
            Action { op: name, datatype: basic.datatype()?, fetches: false },
        );
        Some(Self { input, result, len: count as usize * action.datatype.size(), action })
    }

    /// The part of the rank `own` of the communicator in it, for a `root` or for all.
    ///
    /// # Safety
    /// `root` must be that of the call, so that the rank has room for any result that it gets.
    #[inline(always)]
    unsafe fn reduction<'a>(self, own: usize, root: Option<usize>) -> Reduction<'a> {
        let room = if root.is_none_or(|root| root == own) { self.len } else { 0 };
        if shm::is_sanitized() {
            Access::Load.check(self.input.cast(), self.len);
            Access::Store.check(self.result.cast(), room);
        }
        // SAFETY: MPI demands that the input has this length, and the result too where it counts.
        let (input, result) = unsafe {
            let result = if room > 0 {
                Sink::from_raw(self.result.cast(), room)
            } else {
                Sink::from(&mut [][..])
            };
            (Source::from_raw(self.input.cast(), self.len), result)
        };
        Reduction { action: self.action, input, result, root }
    }
}

/// As [`dispatch`], for a reduction. One that has no `arguments` is not ours.
///
/// # Safety
/// All must be from a call from Open MPI.
#[inline(always)]
unsafe fn run(
    (comm, module): (*mut Comm, *mut Module),
    arguments: Option<Arguments>,
    root: Option<usize>,
    other: impl FnOnce(Collectives) -> c_int,
) -> c_int {
    let kind = if root.is_some() { Kind::Reduce } else { Kind::Allreduce };
    let len = arguments.map_or(0, |arguments| arguments.len);
    let call =
        Call { action: arguments.map(|arguments| arguments.action), len, ..Call::of(kind, root) };
    // SAFETY: the root and the communicator are those of the call, which outlasts the reduction.
    unsafe {
        let own = |formed: &mut Formed| {
            let Some(arguments) = arguments else { return Ok(()) };
            let reduction = arguments.reduction(formed.team.members[formed.team.rank].rank, root);
            match formed.hosts {
                None => formed.team.reduce(reduction),
                Some(_) => two_level::reduce(formed, Communicator::from_raw(comm), reduction),
            }
        };
        dispatch(
            (comm, module),
            call,
            arguments.map_or(Claim::Never, |_| Claim::Bytes(len)),
            own,
            other,
        )
    }
}

pub unsafe extern "C" fn barrier(comm: *mut Comm, module: *mut Module) -> c_int {
    let own = |formed: &mut Formed| formed.team.barrier();
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        dispatch((comm, module), Call::of(Kind::Barrier, None), Claim::Bytes(0), own, |other| {
            call_collective!(other, coll_barrier, coll_barrier_module())
        })
    }
}

pub unsafe extern "C" fn reduce(
    input: *const c_void,
    result: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
    op: *mut RawOp,
    root: c_int,
    comm: *mut Comm,
    module: *mut Module,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let arguments = Arguments::new(input, result, count, datatype, op);
        run((comm, module), arguments, Some(root as usize), |other| {
            call_collective!(
                other,
                coll_reduce,
                coll_reduce_module(input, result, count, datatype, op, root)
            )
        })
    }
}

pub unsafe extern "C" fn allreduce(
    input: *const c_void,
    result: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
    op: *mut RawOp,
    comm: *mut Comm,
    module: *mut Module,
) -> c_int {
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        let arguments = Arguments::new(input, result, count, datatype, op);
        run((comm, module), arguments, None, |other| {
            call_collective!(
                other,
                coll_allreduce,
                coll_allreduce_module(input, result, count, datatype, op)
            )
        })
    }
}
