//! A context's records of its routes. A route leads to one context of one peer, and `connecting` opens it.

use std::time::Instant;

use shm::PeerId;

use crate::operation::{Posted, RouteKey};
use crate::{Address, Operation, Peer};

/// The route that `operation` takes to `to`. A query names no context, since whoever answers at the address will do.
#[inline]
pub fn route_key(to: Peer, operation: &Operation) -> RouteKey {
    RouteKey { peer: to, context: (!operation.is_query()).then_some(operation.context) }
}

pub struct Route {
    pub address: Address,
    /// The value of `AddressVector::removals` when the peer was last found there. A change calls for a new look-up.
    pub checked: u64,
    pub state: State,
}

pub enum State {
    /// A greeting is unanswered. Unless `is_last`, it went to a directory, and a second one to the context follows.
    Greeting { is_last: bool },
    /// Operations go over this link.
    Open(PeerId),
}

/// An operation that waits until `deadline` for its route to open.
pub struct Unrouted {
    pub key: RouteKey,
    pub deadline: Instant,
    pub task: Posted,
}
