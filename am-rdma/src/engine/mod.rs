//! Put, get and atomics as active messages: the part that the library and the BTL share.
//!
//! An [`Origin`] sends requests and reads replies; a [`Target`] reads requests and sends replies.
//! They share nothing, so a process can serve its peers from one thread while it issues operations
//! from another. Neither ever blocks, and neither allocates once its tables have grown.
//!
//! This module is internal to rsamsh, and may change in any release.

mod address_space;
mod channel;
mod chunks;
mod host;
mod locally;
mod origin;
mod over_shm;
mod target;
mod task;
mod wire;
mod word;

pub use address_space::{AddressSpace, Trusted, Work};
pub use channel::{Inlet, NoShortcut, Outlet, Shortcut};
pub use host::{Extent, Host, Location};
pub(crate) use locally::run_locally;
pub use origin::Origin;
pub use over_shm::ShmOutlet;
pub use target::Target;
pub use task::{Kind, Task};
pub use wire::{LONGEST_HEAD, Position, is_plain_transfer};
pub use word::Word;

pub use crate::atomic::Action;
#[cfg(feature = "internal")]
pub use crate::transport::{Pipes, SharedMemory, Transport, Wiring};

/// Why an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The target has no region with that key.
    Key = 1,
    /// The bytes do not all lie in the region.
    Bounds,
    /// The region does not allow that.
    Rights,
    /// An atomic's address does not suit its type.
    Misaligned,
    /// The target has no such atomic.
    Unsupported,
    /// The target has no handler with that number.
    NoHandler,
    /// The handler panicked.
    Panic,
    /// Its reply does not fit a message.
    LongReply,
    /// The target left or was lost before it answered.
    Gone,
}

/// A message that no engine sends.
struct Malformed;

/// The entry for `peer` in a table that grows on demand.
#[inline(always)]
pub(crate) fn entry<T: Default>(table: &mut Vec<T>, peer: shm::PeerId) -> &mut T {
    if table.len() <= peer.index() {
        table.resize_with(peer.index() + 1, T::default);
    }
    &mut table[peer.index()]
}
