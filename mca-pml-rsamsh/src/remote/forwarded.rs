//! The receives that have been posted in the inner PML on behalf of a request of this PML's.
//!
//! They are polled, since a completion callback cannot be set safely on a request that another thread may complete.

use policy::tuning;

use crate::open_mpi::{InnerRequest, Pending, Request};

#[derive(Default)]
pub struct Forwarded {
    /// Each request has its index here as its key.
    all: Vec<(InnerRequest, Pending)>,
    /// The index at which the next search starts.
    next: usize,
}

impl Forwarded {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn push(&mut self, inner: InnerRequest, request: Pending) {
        request.request().set_key(self.all.len());
        self.all.push((inner, request));
    }

    fn remove(&mut self, at: usize) -> (InnerRequest, Pending) {
        let removed = self.all.swap_remove(at);
        self.all.get(at).inspect(|(_, moved)| moved.request().set_key(at));
        removed
    }

    /// Takes `request` out, if it is here.
    pub fn take(&mut self, request: Request<'_>) -> Option<(InnerRequest, Pending)> {
        let (_, own) = self.all.get(request.key())?;
        (own.request() == request).then(|| self.remove(request.key()))
    }

    /// Takes out a receive that the inner PML has completed. It looks at a bounded number, in turns.
    pub fn take_complete(&mut self) -> Option<(InnerRequest, Pending)> {
        for _ in 0..self.all.len().min(tuning::FORWARDED_PER_POLL) {
            if self.next >= self.all.len() {
                self.next = 0;
            }
            if self.all[self.next].0.is_complete() {
                return Some(self.remove(self.next));
            }
            self.next += 1;
        }
        None
    }
}
