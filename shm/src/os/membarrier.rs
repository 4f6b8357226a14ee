//! Having the kernel run a fence in other processes, so that their fast paths need none of their own.

use rustix::thread::{MembarrierCommand, membarrier};

/// Lets [`fence_all_processes`] reach this process. The first call takes some milliseconds.
pub fn accept_fences() {
    // Where the kernel refuses, a lost wake-up is made good by the sleeper's time-out.
    let _ = membarrier(MembarrierCommand::RegisterGlobalExpedited);
}

/// Makes all that any rank of this host has stored so far visible, and has its later loads see the caller's stores.
/// It interrupts every core that runs a rank, so it is only for a wait that has already been long.
pub fn fence_all_processes() {
    let _ = membarrier(MembarrierCommand::GlobalExpedited);
}
