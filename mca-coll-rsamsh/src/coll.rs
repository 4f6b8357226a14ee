//! The state that all communicators of this process share.

use std::sync::Arc;

use runtime::{Handle, OptionalLock};
use schedules::{Goal, Pattern, Reduction};

use crate::buffer::Buffer;
use crate::combiner::Combiner;
use crate::desks::Desks;
use crate::engine::Engine;
use crate::retired::Retired;
use crate::site::Sites;

pub type Collective = schedules::Collective<Buffer, Combiner>;
pub type Transfer = schedules::Transfer<Buffer>;

/// `runtime` is declared last so that it is dropped last, since the boards and desks lie in its arena.
pub struct Coll {
    pub engine: Arc<Engine>,
    pub sites: Sites,
    /// Transfers that no call uses, kept so that the next need not allocate its lists.
    #[allow(clippy::vec_box, reason = "a box is quicker to take and give back")]
    spare_transfers: OptionalLock<Vec<Box<Transfer>>>,
    pub retired: Retired,
    pub desks: Desks,
    pub runtime: Handle,
}

impl Coll {
    pub fn new(runtime: Handle) -> Self {
        Self {
            engine: Arc::new(Engine::new(runtime.threading)),
            sites: Sites::default(),
            spare_transfers: OptionalLock::new(runtime.threading, Vec::new()),
            retired: Retired::default(),
            desks: Desks::new(&runtime, opal::process::ranks_on_node()),
            runtime,
        }
    }

    /// An empty transfer with `pattern`.
    #[inline(always)]
    pub fn transfer(&self, pattern: Pattern) -> Box<Transfer> {
        let mut transfer = self.spare_transfers.lock().pop().unwrap_or_default();
        transfer.reset(pattern);
        transfer
    }

    /// Keeps what can be used again of a collective that has ended.
    #[inline(always)]
    pub fn recycle(&self, collective: Collective) {
        match collective {
            Collective::Transfer(transfer) => self.spare_transfers.lock().push(transfer),
            // Dropping only the part that owns memory lets the rest of a short call stay in registers.
            Collective::Reduction(Reduction { goal: Goal::Scattered(shares), .. }) => drop(shares),
            other => std::mem::forget(other),
        }
    }
}
