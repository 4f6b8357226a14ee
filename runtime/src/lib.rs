//! The core under all of rsamsh's components: one for each process, which whichever starts first opens. It
//! owns the node and its peers, Open MPI's call to progress, waiting, deaths and the counters. A component
//! opens the lanes that it uses, and joins as a [`Client`].
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod absences;
mod agreement;
mod bias;
mod core;
mod deadlock;
mod deaths;
mod deputy;
mod deputy_thread;
mod dispatcher;
mod facts;
mod handle;
mod idle;
mod lock;
mod losses;
pub mod needs;
mod notes;
mod one_sided;
mod pace;
mod peers;
mod profiling;
mod progress;
mod reach;
mod reason;
mod serving;
mod shortcut;
mod slot;
mod statistics;
mod summons;
mod threads;
mod wait;

pub use self::core::{Client, Runtime, Unfinished};
pub use agreement::Agreement;
pub use bias::is_deputy;
pub use dispatcher::Dispatcher;
pub use facts::{Facts, HAS_COLLECTIVES, HAS_WINDOWS, Rival};
pub use handle::{Handle, register};
pub use lock::{Guard, OptionalLock, Threading};
pub use one_sided::Token;
pub use pace::note_unfinished;
pub use peers::Peer;
pub use profiling::rank_of as profiled_rank;
pub use reason::{Awaited, Reason};
pub use statistics::{COUNTS, Statistics};
pub use wait::{Interrupted, Wait};

/// The atomics and thread calls that `lock.rs` and `bias.rs` are built on. Their test supplies loom's in their place, so
/// that loom checks the shipped code.
mod primitives {
    pub use std::sync::atomic::{AtomicBool, AtomicUsize};
    use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};
    pub use std::thread::yield_now;

    pub use policy::tuning::SHARED_LOCKINGS;
    pub use shm::spin_hint as spin_loop;

    #[inline(always)]
    pub fn bias() -> &'static AtomicU32 {
        static BIAS: AtomicU32 = AtomicU32::new(0);
        &BIAS
    }

    /// The [`thread_number`] of the thread that has last been the deputy.
    #[inline(always)]
    pub fn deputy_number() -> &'static AtomicUsize {
        static NUMBER: AtomicUsize = AtomicUsize::new(0);
        &NUMBER
    }

    /// Nothing, since the accesses on both sides are sequentially consistent. Loom knows that only of fences.
    #[inline(always)]
    pub fn order_after_exchange() {}

    /// The rank's half of a fence, which costs nothing. The deputy's `membarrier` makes it a full one.
    #[inline(always)]
    pub fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    /// A number for the calling thread that no other living thread has. It is never 0, which `ReentrantLock` uses for
    /// "free".
    #[allow(unsafe_code)]
    pub fn thread_number() -> usize {
        // SAFETY: `pthread_self` takes no arguments and always succeeds.
        unsafe { libc::pthread_self() as usize }
    }
}
