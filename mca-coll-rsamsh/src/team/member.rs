//! What a rank knows about each member of its team, itself included.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use shm::{Link, PeerId, Region, Waiters, Words};

use crate::board::{Board, Stamp};

pub struct Member {
    /// The member's rank in the communicator, which differs from its index in the team if the communicator spans hosts.
    pub rank: usize,
    pub peer: PeerId,
    /// The connection to the member. It is `None` if the member is this rank.
    pub link: Option<Arc<Link>>,
    pub board: Board,
    /// The start address, in the member's process, and our mapping of the segment that held the first of its desks that
    /// we read. Later desks usually lie in the same segment, which saves a look-up.
    pub desk_segment: OnceCell<(u64, Region)>,
    /// Copies of the member's desk and of its zero-copy buffer in the current step, if those cannot be mapped.
    pub copies: [OnceCell<Vec<u8>>; 2],
    /// The position of the migratory buffer that holds the member's current step, once this rank has looked at it.
    pub migrant: Cell<Option<usize>>,
    /// The ranks that sleep until this member publishes a step.
    pub step_waiters: Waiters<Words>,
    /// The ranks that sleep until this member finishes reading a step, because they want to reuse its slot.
    pub finish_waiters: Waiters<Words>,
    /// The oldest step that this member may still be reading, as last seen. Slots of earlier steps can be reused
    /// without a look at its board.
    pub unfinished: Cell<Stamp>,
}
