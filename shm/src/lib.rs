//! Ordered active messages between the processes of one machine, by shared memory or SCIF.
//!
//! [`Node::open`] gives a process an [`Address`] and three [`Lane`]s. Each lane has one [`Sender`]
//! and one [`Receiver`] that serve all peers. The six ends share nothing that needs a lock, so their
//! owner decides which threads use which.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod address;
mod connect;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod journal;
mod lane;
mod layout;
mod link;
mod node;
mod os;
mod peers;
mod scif;
mod sync;

pub use address::{Address, Unreachable, Way};
pub use connect::Bulletin;
pub use error::Error;
pub use journal::{Event, NoSingleCopy};
pub use lane::{
    Buffer, Ends, Fate, INLINE, Lane, MAX_MESSAGE, Message, Parcel, Queue, Receiver, Refusal,
    Reservation, Sender,
};
pub use layout::segment_sizes;
pub use link::Link;
pub use node::{Lanes, Node};
pub use os::bytes::{Exposed, Sink, Source};
pub use os::copier::{Copier, Direction, Refused};
pub use os::scif::Window;
pub use os::thread::spawn_deaf;
pub use peers::PeerId;
pub use scif::{Dma, Transfer};
pub use sync::claims::Share;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, poisoned or not. No lock in rsamsh guards anything that a panic could leave half changed.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
