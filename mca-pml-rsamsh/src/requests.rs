//! The pool of unused requests, and the queue of finished requests that cannot be completed under the PML's lock.

use std::collections::VecDeque;

use crate::open_mpi::{Call, Ended, Pending, Spare};

pub struct Requests {
    make: fn() -> Spare,
    /// Freed requests, kept so that starting an operation allocates nothing.
    pub spare: Vec<Spare>,
    /// Finished requests that have a callback, or that the program has already freed. Progress deals with them later,
    /// since the current caller may hold a lock that a callback takes.
    pub ended: VecDeque<Ended>,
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

    /// Completes `request` now, or queues it in `ended` if completing it would call back into Open MPI.
    #[inline(always)]
    pub fn complete(&mut self, request: Pending) {
        if let Some(ended) = request.complete() {
            self.ended.push_back(ended);
        }
    }

    /// Completes `request` with a status for which `MPI_Test_cancelled` is true.
    pub fn cancel(&mut self, mut request: Pending) {
        request.set_cancelled();
        self.complete(request);
    }
}
