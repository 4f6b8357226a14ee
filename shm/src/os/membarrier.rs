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

/// Registers this process for [`fence_own_threads`]. The first call takes some milliseconds.
pub fn accept_own_fences() {
    // If the kernel refuses this, it refuses each fence too.
    let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
}

/// Runs a full fence on the cores that are running threads of this process. Returns false if the kernel refuses.
pub fn fence_own_threads() -> bool {
    membarrier(MembarrierCommand::PrivateExpedited).is_ok()
}
