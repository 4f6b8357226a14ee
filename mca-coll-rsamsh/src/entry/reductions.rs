//! The entry points for barriers and reductions.

use std::ffi::{c_int, c_void};

use engine::{Action, Datatype as Element, Op};
use opal::call_collective;
use opal::counts::Count;
use opal::reduction::{Basic, Operator};
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, ompi_datatype_t as Datatype,
    ompi_op_t as RawOp,
};
use shm::{LINE, Sink, Source};

use super::state::{Call, Formed, IN_PLACE, dispatch};
use super::two_level::{self, AcrossHosts};
use crate::reduce::Reduction;
use crate::team::Result;

/// The arguments of a reduction that has a kernel.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub input: *const c_void,
    pub result: *mut c_void,
    pub count: Count,
    pub datatype: *mut Datatype,
    pub op: *mut RawOp,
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
        let (basic, operator) = unsafe {
            (Basic::known(datatype).or_else(|| Basic::new(datatype))?, Operator::from_raw(op))
        };
        let name = operator
            .op()
            .filter(|name| basic.allows(operator) && !matches!(name, Op::Read | Op::Write))?;
        let (input, action) = (
            if input == IN_PLACE { result } else { input },
            Action { op: name, datatype: basic.datatype()?, fetches: false },
        );
        Some(Self { input, result, count, datatype, op, action })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.count as usize * self.action.datatype.size()
    }

    /// Only on signed words is Open MPI's arithmetic sure to agree with ours.
    #[inline(always)]
    fn call(self, across_hosts: AcrossHosts) -> Call {
        let is_brief =
            self.len() <= LINE && matches!(self.action.datatype, Element::I32 | Element::I64);
        Call { is_brief, across_hosts }
    }

    /// The part of `rank` in it, for a `root` or for all.
    ///
    /// # Safety
    /// If that rank gets the result, it must have room for it.
    #[inline(always)]
    pub unsafe fn reduction<'a>(self, rank: usize, root: Option<usize>) -> Reduction<'a> {
        let has_result = root.is_none_or(|root| root == rank);
        // SAFETY: the promise to `new`, and the caller's.
        let (input, result) = unsafe {
            let result = if has_result {
                Sink::from_raw(self.result.cast(), self.len())
            } else {
                Sink::from(&mut [][..])
            };
            (Source::from_raw(self.input.cast(), self.len()), result)
        };
        Reduction { action: Some(self.action), input, result, root }
    }

    /// # Safety
    /// `root` must be that of the call.
    #[inline(always)]
    unsafe fn run(self, formed: &mut Formed, root: Option<usize>) -> Result {
        let Formed { team, hosts, scratch, .. } = formed;
        // SAFETY: the caller's promise.
        unsafe {
            if hosts.is_some() {
                two_level::reduce(formed, self, root)
            } else {
                team.reduce(self.reduction(team.rank, root), scratch)
            }
        }
    }
}

pub unsafe extern "C" fn barrier(comm: *mut Comm, module: *mut Module) -> c_int {
    let own = |formed: &mut Formed| match formed.hosts {
        None => formed.team.reduce(Reduction::barrier(None), &mut formed.scratch),
        Some(_) => two_level::barrier(formed),
    };
    let call = Some(Call { is_brief: true, across_hosts: AcrossHosts::Always });
    // SAFETY: these are Open MPI's arguments.
    unsafe {
        dispatch((comm, module), call, own, |other| {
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
        let own = |formed: &mut Formed| {
            arguments.map_or(Ok(()), |arguments| arguments.run(formed, Some(root as usize)))
        };
        let call =
            arguments.map(|arguments| arguments.call(AcrossHosts::with_root(arguments.len())));
        dispatch((comm, module), call, own, |other| {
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
        let own =
            |formed: &mut Formed| arguments.map_or(Ok(()), |arguments| arguments.run(formed, None));
        let call = arguments.map(|arguments| arguments.call(AcrossHosts::Always));
        dispatch((comm, module), call, own, |other| {
            call_collective!(
                other,
                coll_allreduce,
                coll_allreduce_module(input, result, count, datatype, op)
            )
        })
    }
}
