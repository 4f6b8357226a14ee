//! The service thread's steps in ending a link: telling what a hang-up means, and giving a peer up.

use std::time::Instant;

use rustix::event::epoll;

use super::{GRACE, Service};
use crate::error::Error;
use crate::id::PeerId;

impl Service {
    /// Handles the other side's close of connection `key`, which need not mean that the peer has ended.
    pub(super) fn hang_up(&mut self, key: u64) {
        let Some(peer) = self.close(key) else { return };
        match self.handshakes.get_mut(&peer) {
            // The peer may have dropped us as a silent caller, so connect again. If it has ended, that connect fails.
            Some(handshake) if handshake.can_call_again() => {
                (handshake.wire, handshake.is_dialling, handshake.called_at) = (None, false, None)
            }
            // The peer has finished its handshake, so its greeting is waiting on the pair's other connection.
            Some(handshake) if handshake.inbox.is_linked() => {}
            None if self.peers.is_linked_both_ways(peer) => {}
            _ => self.note_end(peer),
        }
    }

    /// Handles the end of `peer`: at once after an orderly close, and otherwise as a death after `GRACE`.
    pub(super) fn note_end(&mut self, peer: PeerId) {
        self.peers.distrust(peer);
        if self.peers.has_closed(peer) {
            self.remove_peer(peer, Error::Died);
        } else {
            self.hung_up.push((Instant::now() + GRACE, peer, Error::Died));
        }
    }

    /// Stops polling connection `key`, and returns its peer if that is known. A SCIF link may keep the endpoint open.
    pub(super) fn close(&mut self, key: u64) -> Option<PeerId> {
        let connection = self.connections.remove(&key)?;
        let _ = epoll::delete(&self.epoll, &connection.medium);
        connection.peer
    }

    pub(super) fn close_all(&mut self, peer: PeerId) {
        let theirs =
            self.connections.iter().filter(|(_, connection)| connection.peer == Some(peer));
        for key in theirs.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.close(key);
        }
    }

    /// Drops the handshake and connections of `peer`, and marks it gone. `error` is reported unless the peer closed its
    /// node in an orderly way.
    pub(super) fn remove_peer(&mut self, peer: PeerId, error: Error) {
        self.handshakes.remove(&peer);
        self.heartbeats.remove(peer);
        self.close_all(peer);
        self.peers.set_gone(peer, (!self.peers.has_closed(peer)).then_some(error));
    }
}
