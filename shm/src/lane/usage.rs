//! The options with which a component opens a lane.

use config::Lane;

/// How a user means to use the lane that it opens.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The lane.
    pub lane: Lane,
    /// The lane on which a message from this one is likely to be followed by one going back.
    pub answered_on: Lane,
    /// Every message is answered, and while it is being delivered.
    pub is_answered_at_once: bool,
    /// A delivery may poll the lane again.
    pub is_reentrant: bool,
    /// How many bytes of bulk buffers one peer may hold.
    pub quota: usize,
}

impl Usage {
    /// For a lane that carries both sides of a conversation.
    pub fn two_way(lane: Lane, quota: usize) -> Self {
        Self { lane, answered_on: lane, is_answered_at_once: false, is_reentrant: false, quota }
    }
}
