//! What a rank has seen of its peers' absences, from which it decides when to call their deputies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::tuning;
use shm::{Cores, Link, PeerId, entry};

/// What this rank has seen of one peer's absence.
struct Absence {
    /// The peer's count of polls. It is absent for as long as that stands still.
    polls: u64,
    /// When to look at the peer again.
    due: Instant,
    /// The time from the first sight of an absence to a call, and between two calls. It doubles with each call, until
    /// one turns out to be of use.
    gap: Duration,
}

/// A deputy that this rank has called to its core.
struct Visit {
    peer: PeerId,
    link: Arc<Link>,
    core: usize,
    /// The deputy's count of steps, and when that was last seen to change.
    steps: u64,
    last_step: Instant,
}

#[derive(Default)]
pub struct Absences {
    pub next_look: Option<Instant>,
    of_peers: Vec<Option<Absence>>,
    visits: Vec<Visit>,
    /// The peers that the current look considers. It is a field only so that a look need not allocate.
    pub needed: Vec<PeerId>,
}

impl Absences {
    /// Whether a deputy is at work on this rank's core.
    pub fn has_visitor(&self) -> bool {
        !self.visits.is_empty()
    }

    /// Forgets the visits that are over, or that have stood still for long, as in a process that is stopped.
    pub fn follow_visits(&mut self, now: Instant, patience: Duration) {
        self.visits.retain_mut(|visit| {
            let Some(presence) = visit.link.presence() else { return false };
            let is_here = presence.called_to() == Some(visit.core);
            if std::mem::replace(&mut visit.steps, presence.steps()) != visit.steps {
                visit.last_step = now;
                if let Some(absence) = entry(&mut self.of_peers, visit.peer) {
                    absence.gap = patience / tuning::LOOKS_PER_PATIENCE;
                    absence.due = now + patience;
                }
            }
            is_here && now - visit.last_step < tuning::LONGEST_IDLE_VISIT
        });
    }

    /// Calls the deputy of `peer`, which has work that this rank needs, if the peer has been absent for long enough.
    pub fn consider(&mut self, peer: PeerId, link: Arc<Link>, now: Instant, patience: Duration) {
        let known = entry(&mut self.of_peers, peer);
        let is_due = known.as_ref().is_none_or(|absence| absence.due <= now);
        let Some(presence) = link.presence().filter(|_| is_due) else { return };
        let (polls, shortest) = (presence.polls(), patience / tuning::LOOKS_PER_PATIENCE);
        let Some(absence) = known.as_mut().filter(|absence| absence.polls == polls) else {
            let gap = known.as_ref().map_or(shortest, |absence| absence.gap);
            let gap = gap.min(tuning::LONGEST_FIRST_SUMMONS).max(shortest);
            *known = Some(Absence { polls, due: now + gap, gap });
            return;
        };
        let (core, steps) = (Cores::current(), presence.steps());
        if link.is_asleep() || self.visits.iter().any(|visit| visit.peer == peer) {
            return;
        }
        absence.gap = (2 * absence.gap).min(tuning::RAREST_SUMMONS).max(patience);
        absence.due = now + absence.gap;
        if link.call_deputy(core) {
            self.visits.push(Visit { peer, link, core, steps, last_step: now });
        }
    }
}
