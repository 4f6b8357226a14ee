//! The algorithms of rsamsh's collectives. Each is written once, as a schedule: an `async fn` that stops where it must
//! wait for another rank, and that any thread can resume. A blocking call runs one to its end, and a request keeps one.
//!
//! Nothing here knows Open MPI. A schedule works on [`Block`]s of data, and talks to other ranks through [`Steps`],
//! which the coll component provides in shared memory, or through the messages of a [`Network`]. The tests supply
//! stand-ins for all three.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod blocking;
mod by_messages;
mod call;
mod collective;
mod data;
mod fault;
mod fold;
mod layout;
mod leaders;
mod network;
mod parts;
mod reduction;
mod resumable;
mod scratch;
mod steps;
#[cfg(test)]
mod tests;
mod transfer;
mod tree;
mod two_level;
mod union;
mod values;

pub use blocking::finish;
pub use by_messages::share;
pub use call::{Call, CallHash, CallKind, CallRecord, Entry, History, Operation};
pub use collective::{Collective, Mode};
pub use data::{Block, Combine, Pack, Unpack};
pub use fault::{Fault, Result};
pub use layout::{Layout, Placement, Shape};
pub use network::{Network, Tag};
pub use parts::{Parts, Piece};
pub use reduction::{Goal, Reduction, Shares};
pub use scratch::{Scratch, free_spare_scratch};
pub use steps::{Cut, Delivery, STEPS_AHEAD, Split, Steps, longest_share, step_capacity};
pub use transfer::{Pattern, Transfer};
