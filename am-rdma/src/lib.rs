//! Put, get and atomics as active messages over any ordered channel.
//!
//! An [`Origin`] sends requests and reads replies; a [`Target`] reads requests and sends replies.
//! They share nothing, so a process can serve its peers from one thread while it issues operations
//! from another. Neither ever blocks, and neither allocates once its tables have grown.
//!
//! For now this crate is internal to rsamsh, and its interface may change in any release.

mod atomic;
mod channel;
mod chunks;
mod origin;
mod over_shm;
mod regions;
mod target;
mod wire;

pub use atomic::{Atomic, Operation, Width};
pub use channel::{Inlet, Outlet, Shortcut};
pub use origin::{Origin, Work};
pub use over_shm::ShmOutlet;
pub use regions::{AddressSpace, Key, Regions, Remote};
pub use target::Target;

/// Why an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The target has no region with that key.
    #[error("the target has no region with that key")]
    Key = 1,
    /// The bytes do not all lie in the region.
    #[error("the bytes do not all lie in the region")]
    Bounds,
    /// An atomic's address is not a multiple of its width.
    #[error("an atomic's address must be a multiple of its width")]
    Misaligned,
    /// The target left or was lost before it answered.
    #[error("the target left or was lost before it answered")]
    Gone,
}

/// A message that no engine sends.
struct Malformed;

/// The entry for `peer` in a table that grows on demand.
#[inline(always)]
fn entry<T: Default>(table: &mut Vec<T>, peer: shm::PeerId) -> &mut T {
    if table.len() <= peer.index() {
        table.resize_with(peer.index() + 1, T::default);
    }
    &mut table[peer.index()]
}
