//! Connects to a peer and maps its memory, waiting for the service thread where need be. Callers must hold no lock,
//! since a wait runs progress.

use std::sync::Arc;

use opal::process::Name;
use shm::{Link, PeerId, Place, Refusal};

use crate::bias::is_deputy;
use crate::core::Runtime;
use crate::reason::{Awaited, Reason};

impl Runtime {
    /// Describes a wait in `call` for `peer`, so that a long wait can name the process.
    pub fn reason_for(&self, call: &'static str, peer: PeerId) -> Reason {
        Reason { call, awaited: Awaited::Answer(Name(self.node.label_of(peer))) }
    }

    /// The link to `peer`, after waiting for the handshake if this is the first contact. Returns `None` if the peer has
    /// gone.
    pub fn wait_for_link(&self, peer: PeerId) -> Option<Arc<Link>> {
        if self.node.link(peer).is_err() {
            self.node.connect(peer);
            let reason = self.reason_for("a first contact", peer);
            self.wait_for_service(reason, || self.node.link(peer).err() != Some(Refusal::Full));
        }
        self.node.link(peer).inspect_err(|_| _ = is_deputy() || self.has_lost(peer)).ok()
    }

    /// Looks up `len` bytes at `address` in the memory of `peer`. If they are in a segment of its arena that is not
    /// mapped yet, this waits for the mapping.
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
        self.wait_for_service(reason, || is_mapped() || self.node.link(peer).is_err());
    }
}
