//! The `membarrier` system call, which runs a memory fence in other threads and processes so that their fast paths need none.

use rustix::thread::{MembarrierCommand, membarrier};

/// Registers this process as a target of [`fence_all_processes`]. The first call takes some milliseconds.
pub fn accept_fences() {
    // If the kernel refuses, a sleeper may miss a wake-up, but its timeout still ends the sleep.
    let _ = membarrier(MembarrierCommand::RegisterGlobalExpedited);
}

/// Runs a full fence on every core that is running a rank: their earlier stores become visible to the caller, and their
/// later loads see the caller's stores. This interrupts those cores, so call it only in a wait that is already long.
pub fn fence_all_processes() {
    let _ = membarrier(MembarrierCommand::GlobalExpedited);
}

/// Returns a function that does the same on the cores that run this process's threads, or `None` if the kernel refuses
/// that. This call takes some milliseconds.
pub fn fence_of_own_threads() -> Option<fn()> {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).ok()?;
    membarrier(MembarrierCommand::PrivateExpedited).ok()?;
    Some(|| {
        membarrier(MembarrierCommand::PrivateExpedited)
            .expect("the kernel has refused a membarrier that it allowed before");
    })
}
