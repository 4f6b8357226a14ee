//! Getting at a peer's memory, for a caller that holds no gate and may wait.

use std::sync::Arc;

use shm::{Link, PeerId, Place, Refusal};

use crate::core::Runtime;

impl Runtime {
    /// The link to `peer`, unless that has gone.
    pub fn wait_for_link(&self, peer: PeerId) -> Option<Arc<Link>> {
        if self.node.link(peer).is_err() {
            self.node.connect(peer);
            self.wait_until(|| self.node.link(peer).err() != Some(Refusal::Full));
        }
        self.node.link(peer).inspect_err(|_| _ = self.has_lost(peer)).ok()
    }

    /// Where some of a peer's bytes are, once all that can be mapped of them is.
    pub fn find<'a>(&self, link: &'a Link, address: u64, len: usize) -> Place<'a> {
        let find = || link.arena().map_or(Place::Private, |arena| arena.find(address, len));
        match find() {
            Place::Wanted => {
                self.node.map_wanted();
                find()
            }
            place => place,
        }
    }
}
