//! Requests that are not in use, and those whose end calls Open MPI back.

use std::collections::VecDeque;

use crate::open_mpi::{Call, Ended, Pending, Spare};

pub struct Requests {
    make: fn() -> Spare,
    pub spare: Vec<Spare>,
    /// They are seen to from progress, since a caller may hold a lock that its callback takes.
    pub ended: VecDeque<Ended>,
}

impl Requests {
    pub fn new(make: fn() -> Spare) -> Self {
        Self { make, spare: Vec::new(), ended: VecDeque::new() }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Spare {
        self.spare.pop().unwrap_or_else(self.make)
    }

    #[inline(always)]
    pub fn activate(&mut self, call: &Call) -> Pending {
        self.take().activate(call)
    }

    #[inline(always)]
    pub fn complete(&mut self, request: Pending) {
        if let Some(ended) = request.complete() {
            self.ended.push_back(ended);
        }
    }

    pub fn cancel(&mut self, mut request: Pending) {
        request.set_cancelled();
        self.complete(request);
    }
}
