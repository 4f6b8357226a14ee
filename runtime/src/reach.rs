//! Getting at a peer's memory, for a caller that holds no gate and may wait.

use std::sync::Arc;

use shm::{Link, PeerId, Place, Refusal};

use crate::core::Runtime;
use crate::reason::{Awaited, Reason};

impl Runtime {
    /// The reason for waiting in `call` for `peer`.
    pub fn reason_for(&self, call: &'static str, peer: PeerId) -> Reason {
        Reason { peer: Awaited::Process(self.node.label_of(peer)), ..Reason::of(call) }
    }

    /// The link to `peer`, unless that has gone.
    pub fn wait_for_link(&self, peer: PeerId) -> Option<Arc<Link>> {
        if self.node.link(peer).is_err() {
            self.node.connect(peer);
            let reason = self.reason_for("a first contact", peer);
            self.wait_until(reason, || self.node.link(peer).err() != Some(Refusal::Full));
        }
        self.node.link(peer).inspect_err(|_| _ = self.has_lost(peer)).ok()
    }

    /// Where some bytes of `peer` are, once all that can be mapped of them is.
    #[inline]
    pub fn find<'a>(&self, peer: PeerId, link: &'a Link, address: u64, len: usize) -> Place<'a> {
        let find = || link.arena().map_or(Place::Private, |arena| arena.find(address, len));
        match find() {
            Place::Wanted => {
                self.wait_for_mapping(peer, &|| !matches!(find(), Place::Wanted));
                find()
            }
            place => place,
        }
    }

    #[cold]
    fn wait_for_mapping(&self, peer: PeerId, is_mapped: &dyn Fn() -> bool) {
        let reason = self.reason_for("a first use of shared memory", peer);
        self.wait_until(reason, || is_mapped() || self.node.link(peer).is_err());
    }
}
