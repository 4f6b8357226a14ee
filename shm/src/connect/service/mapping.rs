//! Mapping the segments of peers' arenas that the rank has asked for. The rank's progress must never wait for a peer,
//! and nor may this thread, whose answer that peer may be waiting for.

use std::sync::Arc;
use std::time::Instant;

use config::Lane;

use super::{FETCHES, GRACE, Service, poll_for};
use crate::connect::segments::Fetch;
use crate::connect::socket::RETRY;
use crate::error::Error;
use crate::id::NEWS_BIT;
use crate::os::region::User;
use crate::{Link, PeerId};

/// How many requests may await their answers. Each takes a descriptor.
const MOST_UNDER_WAY: usize = 16;

/// A segment that is to be mapped.
pub(super) struct Mapping {
    link: Arc<Link>,
    /// Its place in the peer's directory.
    index: usize,
    fetch: Fetch,
}

impl Service {
    pub(super) fn begin_mapping(&mut self, peer: PeerId, index: usize) {
        // A peer that has gone has no link, and those who wait for the segment see that.
        if let Ok(link) = self.peers.link(peer)
            && let Some(arena) = link.arena()
        {
            let fetch = Fetch::new(self.peers.address(peer), User::Transport, arena.segment(index));
            self.mappings.push(Mapping { link, index, fetch });
        }
    }

    pub(super) fn advance_mappings(&mut self) -> Result<(), Error> {
        let mut at = 0;
        while at < MOST_UNDER_WAY
            && let Some(Mapping { link, index, fetch }) = self.mappings.get_mut(at)
        {
            let was_asked = fetch.socket.is_some();
            if let Some(outcome) = fetch.advance(self.local.settings.connect_timeout) {
                link.arena()
                    .expect("only a link with an arena gets here")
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

    /// When to call [`Self::advance_mappings`] though no answer has come.
    pub(super) fn next_mapping_step(&self, now: Instant) -> Option<Instant> {
        let under_way = self.mappings.iter().take(MOST_UNDER_WAY);
        under_way.map(|mapping| now + mapping.fetch.socket.as_ref().map_or(RETRY, |_| GRACE)).min()
    }
}
