//! Decides which peers may send messages above `eager_limit` early, with no rendezvous.
//!
//! The round trip of a rendezvous is a good part of such a message's time, and is for nothing if its receive is posted
//! already. So a peer is invited once several in a row have found theirs, and until one has not.

use policy::tuning;
use shm::{PeerId, entry};

use crate::outgoing::Outgoing;
use crate::wire::ControlMessage;

/// For each peer, how many such messages in a row have found their receives posted.
#[derive(Default)]
pub struct Invitations(Vec<u32>);

impl Invitations {
    /// Notes the arrival of an RTS for `len` bytes, and whether it `was_awaited` by a posted receive.
    #[inline(always)]
    pub fn note_rts(
        &mut self,
        outgoing: &mut Outgoing,
        from: PeerId,
        len: usize,
        was_awaited: bool,
    ) {
        if from != PeerId::OWN && policy::needs_invitation(len) {
            let streak = entry(&mut self.0, from);
            *streak = if was_awaited { streak.saturating_add(1) } else { 0 };
            if *streak == tuning::AWAITED_BEFORE_INVITATION {
                outgoing.send_control(from, ControlMessage::Invitation(true));
            }
        }
    }

    /// Notes that an eager message of `len` bytes has had to be copied to the unexpected queue.
    pub fn note_unexpected(&mut self, outgoing: &mut Outgoing, from: PeerId, len: usize) {
        if policy::needs_invitation(len) {
            *entry(&mut self.0, from) = 0;
            outgoing.send_control(from, ControlMessage::Invitation(false));
        }
    }
}
