//! The receives that may get their message from the inner PML, on communicators with ranks on both sides.
//!
//! A receive from any source cannot wait in both PMLs, since only ob1 can take one back at once, and not with threads.
//! So it is *held* here, and progress probes the inner PML on its behalf. A receive for a remote rank is held too while
//! an older held one could want the same message. Once its message is known, or nothing older is in its way, a held
//! receive is *forwarded*: posted in the inner PML, for good.

mod forwarded;
mod held;

pub use forwarded::Forwarded;
pub use held::{Held, HeldTable, Owner, Query, Ticket};

#[derive(Default)]
pub struct Remote {
    pub held: HeldTable,
    pub forwarded: Forwarded,
    /// A thread has the turn to probe for the held receives, and may be in the inner PML with the lock released.
    pub is_turn_taken: bool,
    /// A probe of the program's has found the turn taken, so progress passes up its next one.
    pub is_turn_wanted: bool,
    /// The last receive from any source got its message from the inner PML, so the next is likely to as well.
    pub is_expected: bool,
}

impl Remote {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.forwarded.is_empty()
    }
}
