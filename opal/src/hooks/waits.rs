//! What a thread waits for in a blocking call of Open MPI's.

use opal_sys::{rsamsh_current_call, rsamsh_wait};

use super::Caller;
use crate::pml::call::Envelope;
use crate::requests::Requests;

/// The record of such a call, which lies on the stack of its wrapper.
#[repr(transparent)]
pub struct OpenMpiWait(rsamsh_wait);

impl OpenMpiWait {
    /// Runs `wait`, in which Open MPI waits for the message with `envelope`, as the wrappers in `hooks.c` run theirs.
    #[inline(always)]
    pub fn during<T>(envelope: Envelope, wait: impl FnOnce() -> T) -> T {
        let (requests, count, needs_any, times) = Default::default();
        let mut record =
            rsamsh_wait { requests, count, needs_any, has_envelope: true, envelope, times };
        // SAFETY: the field is thread-local if Open MPI uses threads, and otherwise only one thread is inside MPI. It
        // gets its old value back before `record` ends.
        unsafe {
            let place = &raw mut (*rsamsh_current_call()).wait;
            let outer = place.replace(&raw mut record);
            let outcome = Caller::OpenMpiWait.during(wait);
            place.write(outer);
            outcome
        }
    }

    /// Calls `visit` with the record of the wait that this thread is in, if that is one of Open MPI's. `visit` must not
    /// run progress.
    pub fn with_current(visit: impl FnOnce(&mut Self)) {
        if Caller::current() == Caller::OpenMpiWait {
            // SAFETY: whoever has set that `Caller` has also set `wait`, to a record on this thread's stack that nothing
            // else uses.
            visit(unsafe { &mut *(*rsamsh_current_call()).wait.cast() });
        }
    }

    pub fn envelope(&self) -> Option<Envelope> {
        self.0.has_envelope.then_some(self.0.envelope)
    }

    /// The result must not be used after the visit.
    pub fn requests(&self) -> Requests {
        // SAFETY: these are the arguments of the blocking call, which keeps its requests live until it returns.
        unsafe { Requests::new(self.0.requests, self.0.count, self.0.needs_any) }
    }

    /// Two words for the caller's own use, which start as zeros.
    pub fn times(&mut self) -> &mut [u64; 2] {
        &mut self.0.times
    }
}
