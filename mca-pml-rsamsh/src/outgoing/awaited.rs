//! Which peers this rank's transfers wait for, so that a long wait can call their deputies without a search.

use shm::{PeerId, entry};

/// For each peer, the number of sends that it has yet to take, and of rendezvous whose data it has yet to pack.
#[derive(Default)]
pub struct Awaited(Vec<Option<(PeerId, usize)>>);

impl Awaited {
    pub fn add(&mut self, peer: PeerId) {
        entry(&mut self.0, peer).get_or_insert((peer, 0)).1 += 1;
    }

    /// Takes back one [`Self::add`].
    pub fn remove(&mut self, peer: PeerId) {
        entry(&mut self.0, peer).iter_mut().for_each(|(_, count)| *count -= 1);
    }

    pub fn peers(&self) -> impl Iterator<Item = PeerId> {
        self.0.iter().flatten().filter(|(_, count)| *count > 0).map(|(peer, _)| *peer)
    }
}
