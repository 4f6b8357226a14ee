//! What an origin holds of one member of a window: its control block, its memory, and the link to it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use shm::Link;

use crate::control::Control;
use crate::memory::WindowMemory;

pub struct MemberView {
    pub control: Control,
    /// The member's window memory. It is empty for a dynamic window, whose regions are looked up for each access.
    pub memory: WindowMemory,
    /// The connection to the member, which keeps its segments mapped. It is `None` if the member is this rank.
    pub link: Option<Arc<Link>>,
    /// The member's count of exposures at the last sample of its distance. A load is a valid sample only if the count
    /// has changed since, because only then did the line come from the member's cache.
    pub exposures_seen: AtomicU64,
}

impl MemberView {
    /// Whether the member shares no cache with this rank. If a sample is due, this times a load of the count that the
    /// member writes in each fence or post.
    pub fn is_far(&self) -> bool {
        self.link.as_ref().is_some_and(|link| {
            link.distance.sample_if_due(|| {
                let (now, before) = (self.control.exposures(), self.exposures_seen.load(Relaxed));
                self.exposures_seen.store(now, Relaxed);
                now != before
            });
            link.distance.is_far()
        })
    }
}
