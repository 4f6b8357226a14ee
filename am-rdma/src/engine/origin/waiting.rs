//! What an origin does while it waits for a target: its part of shared transfers, and in the end
//! the target's part too, or else waking the target.

use std::time::{Duration, Instant};

use shm::PeerId;

use super::State;
use super::operations::Stage;
use super::policy::Method;
use super::requests::direction;
use crate::engine::{Outlet, Shortcut, Task};

/// Silent polls from one look at the clock to the next.
const POLLS_PER_LOOK: u32 = 32;
/// The longest pause between two nudges.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A slow direct copy, for judging how long a target may rightly be silent.
const BYTES_PER_MICROSECOND: usize = 2000;

/// How long a target has been silent.
#[derive(Default)]
pub struct Patience {
    polls: u32,
    /// When the silence was first noticed, and how long it had lasted at the last nudge.
    silence: Option<(Instant, Duration)>,
    is_spent: bool,
}

impl Patience {
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.polls, self.is_spent) = (0, false);
    }

    /// Counts a poll, and returns true after `limit`, and again each time the silence has doubled.
    #[inline(always)]
    fn runs_out(&mut self, limit: Duration) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.polls.is_multiple_of(POLLS_PER_LOOK) && self.look(limit)
    }

    #[inline(never)]
    fn look(&mut self, limit: Duration) -> bool {
        let now = Instant::now();
        if self.polls == POLLS_PER_LOOK {
            self.silence = None;
        }
        let (since, nudged) = self.silence.get_or_insert((now, Duration::ZERO));
        let is_due = now - *since >= *nudged + limit.max(LONGEST_PAUSE.min(*nudged));
        if is_due {
            (*nudged, self.is_spent) = (now - *since, true);
        }
        is_due
    }
}

impl<O: Outlet, T: Task> State<O, T> {
    /// Returns how many chunks it copied.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, to: PeerId) -> usize {
        if !self.peers[to.index()].offered.is_empty() {
            return self.share_work(to);
        }
        if self.peers[to.index()].patience.runs_out(self.policy.patience) {
            self.encoder.outlet.nudge(to);
        }
        0
    }

    /// Takes back what the target has not claimed of the transfers that it was offered, and abandons
    /// those of which it has claimed more than it has accounted for.
    pub(super) fn withdraw_offers(&mut self, to: PeerId) {
        let Ok(shortcut) = self.encoder.outlet.shortcut(to) else { return };
        for ticket in self.peers[to.index()].offered.drain(..) {
            let Some(operation) = self.operations.get(ticket) else { continue };
            let Stage::Offered { share, .. } = &mut operation.stage else { continue };
            let rest = shortcut.claim(share, usize::MAX).map_or(0, |rest| rest.len());
            if operation.settled + rest < operation.task.bytes() {
                operation.task.abandon();
            }
        }
    }

    /// Copies one chunk of the oldest transfer that has any left.
    #[inline(never)]
    fn share_work(&mut self, to: PeerId) -> usize {
        let peer = &mut self.peers[to.index()];
        let Ok(shortcut) = self.encoder.outlet.shortcut(to) else { return 0 };
        let mut limit = self.policy.patience;
        while let Some(&ticket) = peer.offered.front() {
            let Some(operation) = self.operations.get(ticket) else {
                peer.offered.pop_front();
                continue;
            };
            let direction = direction(&operation.task);
            let Stage::Offered { method, ref mut share, chunk, .. } = operation.stage else {
                peer.offered.pop_front();
                continue;
            };
            if method == Method::Split {
                limit = limit.max(Duration::from_micros((chunk / BYTES_PER_MICROSECOND) as u64));
            }
            if !T::COPIES || !shortcut.can(direction) {
                break;
            }
            if method == Method::Stream && !peer.patience.is_spent {
                peer.patience.runs_out(limit);
                return 0;
            }
            let Some(range) = shortcut.claim(share, chunk) else {
                // The last offer stays, to show that the target is busy copying.
                if peer.offered.len() == 1 {
                    break;
                }
                peer.offered.pop_front();
                continue;
            };
            let (mut bytes, mut share) = (range.len(), *share);
            let copied = operation.task.copy(shortcut, range).is_ok();
            if !copied {
                bytes += shortcut.claim(&mut share, usize::MAX).map_or(0, |rest| rest.len());
            }
            self.settle(ticket, bytes, copied);
            return 1;
        }
        if peer.patience.runs_out(limit) {
            self.encoder.outlet.nudge(to);
        }
        0
    }
}
