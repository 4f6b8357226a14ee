//! Mapping the segments of peers' arenas on the rank's behalf, so that its progress never waits for a peer. The service
//! thread must not block on a request either, since that peer may be waiting for this thread's answer.

use std::time::Instant;

use config::Lane;

use super::{FETCHES, GRACE, PendingMapping, Service, poll_for};
use crate::PeerId;
use crate::error::Error;
use crate::id::NEWS_BIT;
use crate::os::memfd::User;
use crate::os::socket::RETRY;
use crate::segments::Fetch;

/// The most requests that may await their answers at once, since each holds a descriptor.
const MOST_UNDER_WAY: usize = 16;

impl Service {
    pub(super) fn begin_mapping(&mut self, peer: PeerId, index: usize) {
        // A peer that has gone has no link. The request is then dropped, and whoever waits for it sees the loss.
        if let Ok(link) = self.peers.link(peer)
            && let Some(arena) = link.arena()
        {
            let fetch = Fetch::new(self.peers.address(peer), User::Transport, arena.segment(index));
            self.mappings.push(PendingMapping { link, index, fetch });
        }
    }

    /// Advances the oldest `MOST_UNDER_WAY` requests, and rings the rank's doorbell for each that has ended.
    pub(super) fn advance_mappings(&mut self) -> Result<(), Error> {
        let mut at = 0;
        while at < MOST_UNDER_WAY
            && let Some(PendingMapping { link, index, fetch }) = self.mappings.get_mut(at)
        {
            let was_asked = fetch.socket.is_some();
            if let Some(outcome) = fetch.advance(self.local.settings.connect_timeout) {
                link.arena()
                    .expect("a mapping was requested for a link without an arena")
                    .set_mapping(*index, outcome);
                self.peers.doorbell().notify(Lane::WAKING, NEWS_BIT);
                self.mappings.remove(at);
                continue;
            }
            if let Some(socket) = fetch.socket.as_ref().filter(|_| !was_asked) {
                poll_for(&self.epoll, socket, FETCHES)?;
            }
            at += 1;
        }
        Ok(())
    }

    /// When [`Self::advance_mappings`] must run even if no answer arrives, to retry a connect or check a timeout.
    pub(super) fn next_mapping_step(&self, now: Instant) -> Option<Instant> {
        let under_way = self.mappings.iter().take(MOST_UNDER_WAY);
        under_way.map(|mapping| now + mapping.fetch.socket.as_ref().map_or(RETRY, |_| GRACE)).min()
    }
}
