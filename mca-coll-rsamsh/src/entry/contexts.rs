//! Runs the reductions by which Open MPI makes a communicator, so that those of several `MPI_Comm_idup`s are not paired
//! with each other.
//!
//! For each new communicator, the ranks *propose* a context id and *check* that all can take it, again and again until
//! they can. Later they *activate* it. Open MPI starts each of these from its progress loop, so those of two
//! communicators interleave differently on each rank. Only the first proposals come in the order of the calls. So one
//! communicator at a time gets to agree on its id, and the activations, which follow in that order, go apart.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use opal::call_collective;
use opal::counts::Count;
use opal_sys::{
    OPAL_SUCCESS, mca_coll_base_module_t as Module, ompi_communicator_t as Comm,
    ompi_datatype_t as Datatype, ompi_op_t as RawOp, ompi_request_t as RawRequest, rsamsh_libmpi,
};
use schedules::{Call, CallKind, Goal};
use shm::lock;

use super::describe::Caller;
use super::requests;
use super::state::{Target, coll};
use crate::buffer::Buffer;
use crate::channel::Purpose;
use crate::combiner::Combiner;
use crate::job::Request;

/// Open MPI keeps all values of one agreement in one struct, within this many bytes of the proposal.
const NEARBY: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Proposal,
    Check,
    /// Any other reduction counts as this too, so an Open MPI with other stages has all its reductions run in order.
    Activation,
}

/// Whose turn it is to agree on an id, among the communicators that are being made from one parent. Each is known by the
/// address of its proposal. `R` is a request.
pub struct Turns<R> {
    current: Option<usize>,
    /// The first proposals of the others.
    held: VecDeque<(usize, R)>,
}

impl<R> Default for Turns<R> {
    fn default() -> Self {
        Self { current: None, held: VecDeque::new() }
    }
}

impl<R> Turns<R> {
    /// The stage of the reduction from the `int` at `input` to that at `result`. Open MPI names no stage, but only a
    /// proposal has its result just before its input.
    fn stage(&self, input: usize, result: usize) -> Stage {
        if result + size_of::<c_int>() == input {
            Stage::Proposal
        } else if self.current.is_some_and(|proposal| proposal.abs_diff(input) <= NEARBY)
            && input + size_of::<c_int>() == result
        {
            Stage::Check
        } else {
            Stage::Activation
        }
    }

    /// Returns the `request` of the proposal at `input` if it may start now, and else holds it.
    fn propose(&mut self, input: usize, request: R) -> Option<R> {
        if *self.current.get_or_insert(input) == input {
            return Some(request);
        }
        self.held.push_back((input, request));
        None
    }

    /// Ends the current turn, and returns the proposal that may start now.
    fn pass_on(&mut self) -> Option<R> {
        let (input, request) = self.held.pop_front().unzip();
        self.current = input;
        request
    }
}

pub type SharedTurns = Arc<Mutex<Turns<Request>>>;

/// The coll's `MPI_Iallreduce` of one `int`, for calls that Open MPI makes itself.
pub unsafe extern "C" fn reduce_context(
    input: *const c_void,
    result: *mut c_void,
    count: Count,
    datatype: *mut Datatype,
    op: *mut RawOp,
    comm: *mut Comm,
    place: *mut *mut RawRequest,
    module: *mut Module,
) -> c_int {
    // SAFETY: Open MPI passes live handles, the module that `query` made and a writable `place`. Both buffers hold an
    // `int` until it has freed the request, and `input` is no `MPI_IN_PLACE` if it lies beside `result`.
    unsafe {
        let target = Target::new(comm, module);
        let Some(site) = target.site() else {
            return target.pass_on(|other| {
                call_collective!(other, coll_iallreduce, coll_iallreduce_module(input, result, count, datatype, op; place))
            });
        };
        let (turns, caller) =
            (target.turns(), Caller { kind: CallKind::Allreduce, target, layout: &site.layout });
        let stage = lock(turns).stage(input.addr(), result.addr());
        let buffers = [input, result].map(|address| Buffer::new(address, 1, datatype));
        // Open MPI copes with some pairs of unlike reductions, so the operations are not compared.
        let description = caller
            .reduce(Combiner::new(op, datatype), buffers, Goal::Whole(None))
            .map(|(call, collective)| (Call { operation: None, ..call }, collective));
        let purpose =
            if stage == Stage::Activation { Purpose::Activations } else { Purpose::ContextIds };
        let mut request = requests::open(target, site, purpose, description, place);
        let startable = match stage {
            // With no id left Open MPI gives up at once, and no check follows.
            Stage::Proposal if *input.cast::<u32>() != (*rsamsh_libmpi().pml).pml_max_contextid => {
                request.activate();
                lock(turns).propose(input.addr(), request)
            }
            Stage::Check => {
                let (turns, result) = (turns.clone(), result.expose_provenance());
                request.job().when_freed = Some(Box::new(move || {
                    let is_agreed = *std::ptr::with_exposed_provenance::<c_int>(result) != 0;
                    let next = is_agreed.then(|| lock(&turns).pass_on()).flatten();
                    next.into_iter().for_each(|next| coll().engine.start(&coll().runtime, next));
                }));
                Some(request)
            }
            _ => Some(request),
        };
        startable.into_iter().for_each(|request| coll().engine.start(&coll().runtime, request));
    }
    OPAL_SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_communicator_waits_until_the_first_has_its_id() {
        let mut turns = Turns::default();
        assert_eq!(
            [turns.propose(1000, 'a'), turns.propose(2000, 'b'), turns.propose(1000, 'c')],
            [Some('a'), None, Some('c')]
        );
        let stages = [(2000, 1996), (1012, 1016), (2012, 2016), (1012, 1012)]
            .map(|(from, to)| turns.stage(from, to));
        assert_eq!(stages, [Stage::Proposal, Stage::Check, Stage::Activation, Stage::Activation]);
        assert_eq!(
            [turns.pass_on(), turns.propose(1000, 'd'), turns.pass_on(), turns.pass_on()],
            [Some('b'), None, Some('d'), None]
        );
    }
}
