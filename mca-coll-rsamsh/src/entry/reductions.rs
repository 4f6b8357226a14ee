//! The entry points for `MPI_Barrier`, `MPI_Reduce` and `MPI_Allreduce`.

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

use super::dispatch::{Eligibility, dispatch};
use crate::buffer::IN_PLACE;
use crate::call::{Call, CallKind};
use crate::forming::Formed;
use crate::reduce::Reduction;
use crate::two_level;

/// The arguments of a reduction for which rsamsh has a kernel, with `MPI_IN_PLACE` resolved and `len` in bytes.
#[derive(Clone, Copy)]
struct Arguments {
    input: *const c_void,
    result: *mut c_void,
    len: usize,
    action: Action,
}

impl Arguments {
    /// Returns `None` if rsamsh has no kernel for `op` on `datatype`, as for a user's operation or a derived type.
    ///
    /// # Safety
    /// The arguments must be those of one reduction call from Open MPI, and the result must not outlive that call.
    #[inline(always)]
    unsafe fn new(
        input: *const c_void,
        result: *mut c_void,
        count: Count,
        datatype: *mut Datatype,
        op: *mut RawOp,
    ) -> Option<Self> {
        // SAFETY: Open MPI keeps `datatype` and `op` alive during the call that they come from.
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

    /// The buffers with which the communicator's rank `own` takes part. `root` is `None` for an allreduce.
    ///
    /// # Safety
    /// `root` must be the call's root, since MPI guarantees a result buffer only on the ranks that get the result. `'a`
    /// must end with the call.
    #[inline(always)]
    unsafe fn reduction<'a>(self, own: usize, root: Option<usize>) -> Reduction<'a> {
        let result_len = if root.is_none_or(|root| root == own) { self.len } else { 0 };
        if shm::is_sanitized() {
            Access::Load.check(self.input.cast(), self.len);
            Access::Store.check(self.result.cast(), result_len);
        }
        // SAFETY: MPI requires the program to give `len` bytes of input, and `len` bytes for the result on each rank
        // that gets it. On any other rank `result_len` is 0.
        let (input, result) = unsafe {
            let result = if result_len > 0 {
                Sink::from_raw(self.result.cast(), result_len)
            } else {
                Sink::from(&mut [][..])
            };
            (Source::from_raw(self.input.cast(), self.len), result)
        };
        Reduction { action: self.action, input, result, root }
    }
}

/// Calls [`dispatch`] for a reduce or, without a `root`, an allreduce. Without `arguments` rsamsh has no kernel for the
/// call, so `other` runs it.
///
/// # Safety
/// `comm`, `module`, `arguments` and `root` must all come from the call that Open MPI is making.
#[inline(always)]
unsafe fn run(
    comm: *mut Comm,
    module: *mut Module,
    arguments: Option<Arguments>,
    root: Option<usize>,
    other: impl FnOnce(Collectives) -> c_int,
) -> c_int {
    let kind = if root.is_some() { CallKind::Reduce } else { CallKind::Allreduce };
    let len = arguments.map_or(0, |arguments| arguments.len);
    let call =
        Call { action: arguments.map(|arguments| arguments.action), len, ..Call::of(kind, root) };
    // SAFETY: the caller passes the root, communicator and module of Open MPI's current call, and the reduction ends
    // before that call returns.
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
            comm,
            module,
            call,
            arguments.map_or(Eligibility::Never, |_| Eligibility::Bytes(len)),
            own,
            other,
        )
    }
}

pub unsafe extern "C" fn barrier(comm: *mut Comm, module: *mut Module) -> c_int {
    let own = |formed: &mut Formed| formed.team.barrier();
    // SAFETY: Open MPI passes a live communicator and the module that `query` made for it. The previous module gets the
    // same communicator.
    unsafe {
        dispatch(
            comm,
            module,
            Call::of(CallKind::Barrier, None),
            Eligibility::Bytes(0),
            own,
            |other| call_collective!(other, coll_barrier, coll_barrier_module()),
        )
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
    // SAFETY: Open MPI passes live handles and the module that `query` made, and MPI requires the program's buffers to
    // hold `count` elements. The previous module gets the arguments unchanged.
    unsafe {
        let arguments = Arguments::new(input, result, count, datatype, op);
        run(comm, module, arguments, Some(root as usize), |other| {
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
    // SAFETY: Open MPI passes live handles and the module that `query` made, and MPI requires both buffers to hold
    // `count` elements on every rank. The previous module gets the arguments unchanged.
    unsafe {
        let arguments = Arguments::new(input, result, count, datatype, op);
        run(comm, module, arguments, None, |other| {
            call_collective!(
                other,
                coll_allreduce,
                coll_allreduce_module(input, result, count, datatype, op)
            )
        })
    }
}
