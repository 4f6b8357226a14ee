//! A stand-in for the inner PML: a network on which messages take a random time, with MPI's matching at each rank. As
//! the real ones do, it may run progress in any call.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use opal::pml::call::{ANY_SOURCE, ANY_TAG};
use opal::pml::request::{Status, status};
use shm::lock;

use super::model::{Address, Pattern};
use super::scheduler::{clock, step};
use super::stand_ins::*;
use crate::pml::Pml;

pub struct Letter(Address, Vec<u8>);

impl Letter {
    pub fn status(&self, capacity: usize) -> Status {
        status(self.0.from, self.0.tag, self.1.len(), capacity)
    }

    /// Copies the data to `buffer`, and returns the end of that receive.
    pub fn deliver(&self, buffer: Buffer) -> End {
        buffer.sink().put(self.1[..self.1.len().min(buffer.len)].into());
        End { status: self.status(buffer.len), at: clock() }
    }
}

/// The queues of all ranks. Only one communicator uses them.
#[derive(Default)]
pub struct Network {
    in_flight: VecDeque<Letter>,
    unexpected: Vec<Letter>,
    posted: Vec<(Pattern, Buffer, Arc<RequestState>)>,
}

#[derive(Clone)]
pub struct Tables {
    pub network: Arc<Mutex<Network>>,
    /// This process's rank in the communicator.
    pub own: i32,
    pub pml: Arc<OnceLock<Weak<Pml>>>,
}

pub struct InnerRequest(pub RequestHandle, Arc<Mutex<Network>>);
pub struct Probed(Communicator);

impl Probed {
    pub fn new(communicator: Communicator) -> Self {
        Self(communicator)
    }
}

impl Tables {
    pub fn send(&self, address: Address, data: Vec<u8>) {
        lock(&self.network).in_flight.push_back(Letter(address, data));
    }

    /// Lets the oldest message for this rank arrive, or not.
    pub fn progress(&self) {
        let Network { in_flight, unexpected, posted } = &mut *lock(&self.network);
        let oldest = in_flight.iter().position(|letter| letter.0.to == self.own);
        let Some(letter) = oldest.filter(|_| fastrand::bool()).and_then(|at| in_flight.remove(at))
        else {
            return;
        };
        match posted.iter().position(|(pattern, ..)| pattern.matches(letter.0)) {
            Some(at) => {
                let (_, buffer, request) = posted.remove(at);
                request.end.get_or_init(|| letter.deliver(buffer));
            }
            None => unexpected.push(letter),
        }
    }

    /// What each call begins with. It may poll the outer PML, as `opal_progress` would.
    fn enter(&self, Communicator(context): Communicator, rank: i32, tag: i32) -> Pattern {
        assert!(!is_deputy(), "the deputy has called the inner PML");
        step();
        self.progress();
        if fastrand::u8(..4) == 0 {
            let pml = self.pml.get().and_then(Weak::upgrade).unwrap();
            _ = (pml.poll(), pml.poll_remote(false));
        }
        let (from, tag) = ((rank != ANY_SOURCE).then_some(rank), (tag != ANY_TAG).then_some(tag));
        Pattern { context, from, to: self.own, tag }
    }

    /// A matched probe.
    pub fn take(&self, communicator: Communicator, rank: i32, tag: i32) -> Option<Letter> {
        let pattern = self.enter(communicator, rank, tag);
        let unexpected = &mut lock(&self.network).unexpected;
        let at = unexpected.iter().position(|letter| pattern.matches(letter.0))?;
        Some(unexpected.remove(at))
    }

    pub fn post(&self, call: &Call, rank: i32, tag: i32) -> Result<InnerRequest, i32> {
        let (handle, pattern) = (Spare.persist(call), self.enter(call.communicator, rank, tag));
        let network = &mut *lock(&self.network);
        match network.unexpected.iter().position(|letter| pattern.matches(letter.0)) {
            Some(at) => _ = handle.0.end.set(network.unexpected.remove(at).deliver(call.buffer)),
            None => network.posted.push((pattern, call.buffer, Arc::clone(&handle.0))),
        }
        Ok(InnerRequest(handle, Arc::clone(&self.network)))
    }

    /// A probe. Like ob1's, it prefers no sender for being first.
    pub fn peek(&self, probed: &Probed, rank: i32, tag: i32) -> Option<Status> {
        let pattern = self.enter(probed.0, rank, tag);
        let network = lock(&self.network);
        let matching = network.unexpected.iter().filter(|letter| pattern.matches(letter.0));
        matching.min_by_key(|letter| letter.0.from).map(|letter| letter.status(usize::MAX))
    }

    /// Cancels a receive that has been posted here, unless it has been matched. Returns whether it was waiting here.
    pub fn cancel(&self, request: &RequestHandle) -> bool {
        cancel(&self.network, request)
    }
}

fn cancel(network: &Mutex<Network>, RequestHandle(request): &RequestHandle) -> bool {
    let posted = &mut lock(network).posted;
    let at = posted.iter().position(|(.., other)| Arc::ptr_eq(request, other));
    let cancelled = End { status: Status { _cancelled: 1, ..status(0, 0, 0, 0) }, at: clock() };
    at.is_some_and(|at| posted.remove(at).2.end.set(cancelled).is_ok())
}

impl InnerRequest {
    pub fn is_complete(&self) -> bool {
        Request(&self.0.0).is_complete()
    }

    pub fn cancel(&self) {
        note("a forwarded receive cancelled");
        cancel(&self.1, &self.0);
    }

    pub fn finish(self) -> Status {
        self.0.0.end.get().expect("an inner request was freed before its end").status
    }
}
