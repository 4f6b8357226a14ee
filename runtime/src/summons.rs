//! How a rank that waits finds out that a peer it needs is outside MPI, and lends its core to that peer's deputy.

use std::time::{Duration, Instant};

use policy::tuning;
use shm::PeerId;

use crate::absences::Absences;
use crate::core::Runtime;

impl Runtime {
    /// For how long a rank waits before it looks for absent peers. Where cores are short, a peer that does not poll is
    /// mostly just waiting for its turn, and no core is free to lend.
    pub(crate) fn patience_with_peers(&self) -> Duration {
        if self.idle.is_short_of_cores() {
            self.settings.patience.max(tuning::CROWDED_PATIENCE)
        } else {
            self.settings.patience
        }
    }

    /// The part of a wait's pause that concerns absent peers. It looks for them only if the wait `is_long`. Returns
    /// whether a deputy is at work on this core, in which case it yields if the wait `is_idle`, and the wait must not
    /// rest in its own way, which would take the deputy for another process.
    pub(crate) fn lend_core(&self, is_long: bool, is_idle: bool) -> bool {
        let is_lent = self.follow_deputies(is_long) && !self.idle.is_contended();
        if is_lent && is_idle {
            std::thread::yield_now();
            // The wait's own rests start afresh once the deputy has left.
            self.idle.count(1);
        }
        is_lent
    }

    /// Calls the deputies of the absent peers that this rank needs, if a look is due. Returns whether any is at work
    /// on this core.
    #[cold]
    pub(crate) fn call_for_help(&self) -> bool {
        self.follow_deputies(true)
    }

    #[inline(never)]
    fn follow_deputies(&self, may_look: bool) -> bool {
        let follow = |absences: &mut Absences| {
            if !may_look && !absences.has_visitor() {
                return false;
            }
            let (now, patience) = (Instant::now(), self.patience_with_peers());
            absences.follow_visits(now, patience);
            if may_look && absences.next_look.is_none_or(|next| next <= now) {
                let links = self.look_for_absent(absences, now, patience);
                let looks = 1 + (links / tuning::LINKS_PER_LOOK) as u32;
                absences.next_look = Some(now + patience / tuning::LOOKS_PER_PATIENCE * looks);
            }
            absences.has_visitor()
        };
        self.settings.serve_from_thread && self.absences.update_quietly(follow) == Some(true)
    }

    /// Considers each peer that has a backlog, or that has work and is awaited. Returns the number of links.
    fn look_for_absent(&self, absences: &mut Absences, now: Instant, patience: Duration) -> usize {
        let (mut needed, mut links) = (std::mem::take(&mut absences.needed), 0);
        self.clients().for_each(|client| client.name_awaited(&mut needed));
        self.node.for_each_link(|peer, link| {
            links += 1;
            needed.extend(link.presence().is_some_and(|sign| sign.has_backlog()).then_some(peer));
        });
        for peer in needed.drain(..).filter(|peer| *peer != PeerId::OWN) {
            // Asking for the link connects to the peer if need be.
            if let Ok(link) = self.node.link(peer)
                && link.presence().is_some_and(|sign| sign.has_work() || sign.has_backlog())
            {
                absences.consider(peer, link, now, patience);
            }
        }
        absences.needed = needed;
        links
    }
}
