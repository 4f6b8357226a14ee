//! The one-sided engine, which the `am-rdma` library and the Open MPI plugin share. It carries put, get and atomics as
//! messages over any channel, and lets long transfers use single copy or DMA where the channel has those.
//!
//! An [`Origin`] sends the requests of a [`Task`] and reads the replies. A [`Target`] applies requests to a [`Host`]
//! and sends the replies. The two share nothing, so a process can serve its peers from one thread while it issues
//! operations from another. Neither waits for a peer, and neither allocates once its tables have grown.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod address_space;
mod channel;
mod fault;
mod host;
mod locally;
mod origin;
mod over_shm;
mod place;
mod target;
mod task;
mod wire;

pub use address_space::{AddressSpace, Input, Strided, Trusted, Work};
pub use channel::{Direct, Inlet, KernelCopier, Outlet, Pipes};
pub use fault::Fault;
pub use host::Host;
pub use locally::run_locally;
pub use origin::Origin;
pub use over_shm::{ShmOutlet, open_lanes};
pub use place::{Extent, Key, Location, Rights};
pub use target::Target;
pub use task::{Exposure, Kind, Request, Task};
pub use wire::{LONGEST_HEAD, Position, is_plain_transfer};
