//! Ordered active messages between the processes of one machine, over shared memory or SCIF.
//!
//! [`Node::open`] gives a process an [`Address`] to publish, and memory for a fixed number of [`Lane`]s. A component
//! opens its lane with [`Node::open_lane`], and gets one [`Sender`] and one [`Receiver`] that serve all peers. These
//! two ends share nothing that needs a lock, so their owner decides which threads use which.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod address;
mod arena;
mod backoff;
mod collapsing;
mod connect;
mod distance;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod id;
mod journal;
mod lane;
mod layout;
mod link;
mod memory;
mod migratory;
mod mutex;
mod node;
mod nonce;
mod orders;
mod os;
mod page_kinds;
mod pattern;
mod peers;
mod per_peer;
mod refusal;
mod run;
mod scif;
mod segments;
mod sync;
mod version;

pub use address::{Address, Interconnect};
pub use arena::Arena;
pub use arena::view::{ArenaView, Place};
pub use backoff::{Backoff, Pause, spin_until};
pub use collapsing::{Collapser, Lease};
pub use config::Lane;
pub use connect::NamedFile;
pub use distance::Distance;
pub use error::{Error, NoSingleCopy, Unreachable};
pub use id::PeerId;
pub use journal::Event;
pub use lane::{
    Buffer, Ends, INLINE, MAX_MESSAGE, Malformed, Message, Parcel, PollSet, Queue, Receiver,
    Reservation, SendOutcome, Sender, Usage, Verdict,
};
pub use layout::segment_sizes;
pub use link::Link;
pub use memory::Memory;
pub use migratory::{Migrant, Migratory};
pub use mutex::lock;
pub use node::Node;
pub use os::bytes::{Exposed, Sink, Source};
pub use os::cache::{
    LINE, cycles, float_mode, for_lines, prefetch, prefetch_to_write, spin_hint, vectorised,
};
pub use os::copier::{Copier, is_under_memcheck};
pub use os::cores::{Cores, clock_tick, coarse_time};
pub use os::kernel_copy::{KernelCopy, Refused, RemoteSink};
pub use os::membarrier::{accept_own_fences, fence_all_processes, fence_own_threads};
pub use os::memfd::User;
pub use os::notice::Notice;
pub use os::pages::HUGE_PAGE;
pub use os::region::{Region, Words};
pub use os::runs::{SIZE_CLASSES, Scattered, copy_blocks, size_class};
pub use os::sanitizer::{Access, find_sanitizer, is_sanitized};
pub use os::scif::Window;
pub use os::thread::spawn_masked;
pub use per_peer::{Backlogs, Round, entry};
pub use policy::Direction;
pub use refusal::Refusal;
pub use run::{Layout, Run};
pub use scif::{Dma, DmaTransfer, is_scif_wanted};
pub use segments::{Segment, SegmentId};
pub use sync::claims::Share;
#[cfg(feature = "model")]
pub use sync::model;
pub use sync::presence::Presence;
pub use sync::rts_table::RtsTable;
pub use sync::rw_lock::{Holder, LockMode, LockRequest, RwLock};
pub use sync::spin_lock::SpinLock;
pub use sync::waiters::{Seat, Seats, Waiters};
