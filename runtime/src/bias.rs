//! Whether the rank has its locks to itself, or shares them with its deputy.
//!
//! While the locks are biased, the rank takes them by plain loads and stores. The deputy ends that with a `membarrier`,
//! which stands in for the fence that the rank leaves out. Both then use atomic instructions, until the deputy has left
//! and the rank has taken `SHARED_LOCKINGS` more locks. So many visits in a row interrupt the rank only once.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::primitives::{SHARED_LOCKINGS, bias, deputy_number, thread_number};

/// The values of the word [`bias`]. Any other counts the lockings until the bias returns.
const BIASED: u32 = 0;
const VISITED: u32 = u32::MAX;

/// Whether the rank may take a lock without an atomic instruction. This is never so on the deputy.
#[inline(always)]
pub fn is_biased() -> bool {
    bias().load(Acquire) == BIASED
}

/// Counts a lock that is taken by an atomic instruction in a program without threads.
pub fn note_shared_locking() {
    let left = bias().load(Relaxed);
    if !matches!(left, BIASED | VISITED) {
        // This fails only if another visit has begun, which starts the count again.
        let _ = bias().compare_exchange(left, left - 1, AcqRel, Relaxed);
    }
}

/// Whether the caller is the deputy, which must not touch what Open MPI or the program may be using.
#[inline(always)]
pub fn is_deputy() -> bool {
    bias().load(Relaxed) == VISITED && deputy_number().load(Relaxed) == thread_number()
}

/// Runs `work` as the deputy, which only one thread may be at a time. If the locks were biased, `fence_rank` must first
/// run a full fence on the rank's threads. If it fails, `work` is not run and the result is false, and no further visit
/// may follow.
pub fn visit(fence_rank: impl FnOnce() -> bool, work: impl FnOnce()) -> bool {
    deputy_number().store(thread_number(), Relaxed);
    let is_safe = bias().swap(VISITED, AcqRel) != BIASED || fence_rank();
    if is_safe {
        work();
    }
    bias().store(SHARED_LOCKINGS, Release);
    is_safe
}
