//! Everything that a connected pair shares.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::connect::socket;
use crate::lane::Turn;
use crate::layout::{Home, Inbox};
use crate::os::region::Words;
use crate::sync::Memory;
use crate::sync::claims::Claims;
use crate::{Copier, Lane, Share};

/// What a peer's greeting brought.
pub(crate) struct Remote {
    pub home: Home,
    /// The peer's inbox for us.
    pub outbox: Inbox,
    /// Our bit in its doorbell.
    pub bell_bit: u64,
    pub copier: Copier,
    /// True on exactly one side of a pair.
    pub is_senior: bool,
    /// Loopback has none.
    pub socket: Option<Arc<OwnedFd>>,
}

/// The connection to one peer.
pub struct Link {
    pub(crate) inbox: Inbox,
    pub(crate) remote: Remote,
    pub(crate) turns: [Turn; Lane::ALL.len()],
    own_claims: Claims<Words>,
    peer_claims: Claims<Words>,
    /// The word that the senior side writes and the junior reads.
    notice: Words,
}

impl Link {
    pub(crate) fn new(inbox: Inbox, remote: Remote) -> Self {
        Self {
            turns: Default::default(),
            notice: if remote.is_senior { inbox.notice() } else { remote.outbox.notice() },
            own_claims: remote.outbox.claims(),
            peer_claims: inbox.claims(),
            inbox,
            remote,
        }
    }

    /// The kernel's way into the peer's memory.
    #[inline]
    pub fn copier(&self) -> &Copier {
        &self.remote.copier
    }

    /// Claims up to `most` bytes of a transfer that either side offered to share.
    pub fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        (if share.is_origin() { &self.own_claims } else { &self.peer_claims }).claim(share, most)
    }

    /// Lets a pair act alike: on the senior side this posts `own`, and on the junior side it returns
    /// what was last posted, or 0.
    pub fn trade_notice(&self, own: u64) -> Option<u64> {
        if self.remote.is_senior {
            return Some(self.notice.load(0, Relaxed));
        }
        self.notice.store(0, own, Relaxed);
        None
    }

    /// Makes the peer's service thread run what was given to [`Node::on_nudge`](crate::Node::on_nudge).
    pub fn nudge(&self) {
        if let Some(socket) = &self.remote.socket {
            socket::nudge(socket);
        }
    }
}
