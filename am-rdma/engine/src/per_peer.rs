//! Tables with an entry for each peer.

/// The entry for `peer` in a table that grows on demand.
#[inline(always)]
pub fn entry<T: Default>(table: &mut Vec<T>, peer: shm::PeerId) -> &mut T {
    if table.len() <= peer.index() {
        table.resize_with(peer.index() + 1, T::default);
    }
    &mut table[peer.index()]
}
