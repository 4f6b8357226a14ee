//! What an origin does while it waits for a target: its part of shared transfers, and in the end
//! the target's part too, or else waking the target.

use std::time::Duration;

use policy::{Method, tuning};
use shm::PeerId;

use super::operations::Stage;
use super::state::State;
use crate::channel::{Direct, Outlet};
use crate::task::{Exposure, Task};

impl<O: Outlet, T: Task> State<O, T> {
    /// Returns how many chunks it copied.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, to: PeerId) -> usize {
        if !self.peers[to.index()].offered.is_empty() {
            return self.share_work(to);
        }
        if self.peers[to.index()].patience.runs_out(self.patience, self.is_spinning) {
            self.encoder.outlet.nudge(to);
        }
        0
    }

    /// Takes back what the target has not claimed of the transfers that it was offered, and abandons
    /// those of which it has claimed more than it has accounted for.
    pub(super) fn withdraw_offers(&mut self, to: PeerId) {
        let Ok(copier) = self.encoder.outlet.direct(to).and_then(Direct::kernel) else { return };
        for ticket in self.peers[to.index()].offered.drain(..) {
            let Some(operation) = self.operations.get(ticket) else { continue };
            let Stage::Offered { share, .. } = &mut operation.stage else { continue };
            let rest = copier.claim(share, usize::MAX).map_or(0, |rest| rest.len());
            if operation.settled + rest < operation.task.request().len {
                operation.task.abandon();
            }
        }
    }

    /// Copies one chunk of the oldest transfer that has any left.
    #[inline(never)]
    fn share_work(&mut self, to: PeerId) -> usize {
        let peer = &mut self.peers[to.index()];
        let Ok(copier) = self.encoder.outlet.direct(to).and_then(Direct::kernel) else { return 0 };
        let mut limit = self.patience;
        while let Some(&ticket) = peer.offered.front() {
            let Some(operation) = self.operations.get(ticket) else {
                peer.offered.pop_front();
                continue;
            };
            let direction = operation.task.request().direction();
            let Stage::Offered { method, ref mut share, chunk, .. } = operation.stage else {
                peer.offered.pop_front();
                continue;
            };
            if method == Method::Split {
                limit = limit.max(Duration::from_micros(
                    (chunk / tuning::SLOW_COPY_BYTES_PER_MICROSECOND) as u64,
                ));
            }
            let Some(exposure @ (Exposure::Put(..) | Exposure::Get(..))) = operation
                .task
                .exposure()
                .filter(|bytes| copier.can(direction) || bytes.is_mapped(copier))
            else {
                break;
            };
            if method == Method::Stream && !peer.patience.is_spent {
                peer.patience.runs_out(limit, self.is_spinning);
                self.is_copying = true;
                return 0;
            }
            let Some(range) = copier.claim(share, chunk) else {
                // The last offer stays, to show that the target is busy copying.
                if peer.offered.len() == 1 {
                    break;
                }
                peer.offered.pop_front();
                continue;
            };
            let (mut bytes, mut share) = (range.len(), *share);
            let copied = exposure.copy(copier, range).is_ok();
            if !copied {
                bytes += copier.claim(&mut share, usize::MAX).map_or(0, |rest| rest.len());
            }
            self.settle(ticket, bytes, copied);
            self.is_copying = true;
            return 1;
        }
        if peer.patience.runs_out(limit, self.is_spinning) {
            self.encoder.outlet.nudge(to);
        }
        0
    }
}
