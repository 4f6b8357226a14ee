//! The options with which a component opens a lane.

use config::Lane;

/// How a component will use the lane that it opens, from which the lane chooses its prefetches and limits.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The lane to open.
    pub lane: Lane,
    /// The lane on which answers to this lane's messages go back. When a message arrives, the receiver prefetches the
    /// next slot of that lane.
    pub answered_on: Lane,
    /// Whether the handler answers every message before it returns. The answer's slot is then prefetched before the
    /// delivery instead of after it.
    pub is_answered_at_once: bool,
    /// Whether a handler may poll this lane again. If so, a peer's bulk buffers are mapped all at once, since a growing
    /// mapping could move under the outer handler.
    pub is_reentrant: bool,
    /// How many bytes of bulk buffers one peer may hold, so that a peer which does not read cannot drain the pool.
    pub quota: usize,
}

impl Usage {
    /// The usage of a lane that carries both messages and their answers, and whose handlers do not poll.
    pub fn two_way(lane: Lane, quota: usize) -> Self {
        Self { lane, answered_on: lane, is_answered_at_once: false, is_reentrant: false, quota }
    }
}
