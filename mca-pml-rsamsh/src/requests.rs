//! The pool of unused requests, and the queue of what has finished but cannot be ended at once.

use std::collections::VecDeque;

use crate::open_mpi::{Call, Ended, Pending, Spare, is_deputy};

/// What is left to do for a finished send or receive.
pub enum Deferred {
    /// The request has a callback, or the program has already freed it. The caller that finished it may hold a lock
    /// that a callback takes.
    Callback(Ended),
    /// The deputy has finished the request, and may not tell Open MPI.
    Completion(Pending),
    /// The deputy has finished a buffered send, and may not give its copy back to the attached buffer.
    Release(Box<dyn FnOnce() + Send>),
}

pub struct Requests {
    make: fn() -> Spare,
    /// Freed requests, kept so that starting an operation allocates nothing.
    pub spare: Vec<Spare>,
    /// What the rank's next progress has to do.
    pub ended: VecDeque<Deferred>,
}

impl Requests {
    pub fn new(make: fn() -> Spare) -> Self {
        Self { make, spare: Vec::new(), ended: VecDeque::new() }
    }

    /// An unused request, which is allocated only if the pool is empty.
    #[inline(always)]
    pub fn take(&mut self) -> Spare {
        self.spare.pop().unwrap_or_else(self.make)
    }

    #[inline(always)]
    pub fn activate(&mut self, call: &Call) -> Pending {
        self.take().activate(call)
    }

    /// Completes `request` now, or queues it in `ended` if it cannot be completed here.
    #[inline(always)]
    pub fn complete(&mut self, request: Pending) {
        if is_deputy() {
            self.complete_as_deputy(request);
        } else if let Some(ended) = request.complete() {
            self.ended.push_back(Deferred::Callback(ended));
        }
    }

    #[cold]
    fn complete_as_deputy(&mut self, request: Pending) {
        self.ended.extend(request.complete_if_internal().err().map(Deferred::Completion));
    }

    /// Runs `release` now, or in the rank's next progress if the caller is the deputy.
    pub fn release(&mut self, release: impl FnOnce() + Send + 'static) {
        if is_deputy() {
            self.ended.push_back(Deferred::Release(Box::new(release)))
        } else {
            release()
        }
    }

    /// Completes `request` with a status for which `MPI_Test_cancelled` is true.
    pub fn cancel(&mut self, mut request: Pending) {
        request.set_cancelled();
        self.complete(request);
    }
}
