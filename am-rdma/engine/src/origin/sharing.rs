//! What an origin does while it waits for a target. It copies its own chunks of shared transfers. If the target stays
//! silent, the origin takes over the remaining chunks, or else wakes the target's service thread.

use std::time::Duration;

use policy::{Method, tuning};
use shm::PeerId;

use super::operations::Stage;
use super::state::State;
use crate::channel::{Direct, Outlet};
use crate::task::{Exposure, Task};

impl<O: Outlet, T: Task> State<O, T> {
    /// Copies a chunk of a transfer shared with `to`, or nudges `to` if it has been silent for too long. Returns how
    /// many chunks it copied.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, to: PeerId) -> usize {
        if !self.peers[to.index()].shared.is_empty() {
            return self.share_work(to);
        }
        if self.peers[to.index()].patience.runs_out(self.patience, self.is_spinning) {
            self.encoder.outlet.nudge(to);
        }
        0
    }

    /// Prepares an abort by claiming the rest of each transfer shared with `to`, so that the target starts no new copy.
    /// If the target may still be copying a chunk, the task is told by [`Task::abandon`].
    pub(super) fn withdraw_shares(&mut self, to: PeerId) {
        let Ok(copier) = self.encoder.outlet.direct(to).and_then(Direct::kernel) else { return };
        for ticket in self.peers[to.index()].shared.drain(..) {
            let Some(operation) = self.operations.get(ticket) else { continue };
            let Stage::Shared { share, .. } = &mut operation.stage else { continue };
            let rest = copier.claim(share, usize::MAX).map_or(0, |rest| rest.len());
            if operation.settled + rest < operation.task.request().len {
                operation.task.abandon();
            }
        }
    }

    /// Copies one chunk of the oldest shared transfer that has unclaimed bytes. Returns how many chunks it copied.
    #[inline(never)]
    fn share_work(&mut self, to: PeerId) -> usize {
        let peer = &mut self.peers[to.index()];
        let Ok(copier) = self.encoder.outlet.direct(to).and_then(Direct::kernel) else { return 0 };
        let mut limit = self.patience;
        while let Some(&ticket) = peer.shared.front() {
            let Some(operation) = self.operations.get(ticket) else {
                peer.shared.pop_front();
                continue;
            };
            let direction = operation.task.request().direction();
            let Stage::Shared { method, ref mut share, chunk, .. } = operation.stage else {
                peer.shared.pop_front();
                continue;
            };
            // A target is silent while it copies a chunk, so allow for the time that a slow copy takes.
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
            // The origin takes over a pipelined get only once the target has been silent for `limit`.
            if method == Method::Stream && !peer.patience.is_spent {
                peer.patience.runs_out(limit, self.is_spinning);
                self.is_copying = true;
                return 0;
            }
            let Some(range) = copier.claim(share, chunk) else {
                // The last transfer stays in the list, so that its longer `limit` holds while the target copies.
                if peer.shared.len() == 1 {
                    break;
                }
                peer.shared.pop_front();
                continue;
            };
            let (mut bytes, mut share) = (range.len(), *share);
            let outcome = exposure.copy(copier, range);
            // After a failure the transfer starts again as messages, so claim the rest to stop the target's copies.
            if outcome.is_err() {
                bytes += copier.claim(&mut share, usize::MAX).map_or(0, |rest| rest.len());
            }
            self.settle(ticket, bytes, outcome);
            self.is_copying = true;
            return 1;
        }
        if peer.patience.runs_out(limit, self.is_spinning) {
            self.encoder.outlet.nudge(to);
        }
        0
    }
}
