//! The two waits of a team's member: for another member's step, and for the readers of one of its own slots.

use policy::tuning;
use runtime::{Awaited, Detail, Reason, Wait};
use shm::{Cores, Waiters, Words};

use super::Team;
use crate::error::Result;

impl Team {
    /// Describes a wait in the current collective for the runtime. `member` is the awaited member, or `None` for any.
    #[inline(always)]
    pub(super) fn reason(&self, member: Option<usize>) -> Reason {
        Reason {
            call: self.kind.get().name(),
            communicator: Some(self.context),
            peer: member
                .map_or(Awaited::Anyone, |member| Awaited::Rank(self.members[member].rank as i32)),
            detail: Detail::Collective(self.history.get().number),
        }
    }

    /// Waits until `is_done`, which `member` brings about. If this rank sleeps, it enlists in `waiters` to be woken.
    #[inline(always)]
    fn wait(&self, member: usize, waiters: &Waiters<Words>, is_done: impl FnMut() -> bool) {
        let is_last_on_core = self.runtime.takes_turns_with_ranks() && self.is_last_on_core();
        let wait =
            Wait { waiters: Some(waiters), is_last_on_core, ..self.reason(Some(member)).into() };
        // The wait cannot fail: it has no time limit, and a member's death ends the job.
        let _ = self.runtime.wait(wait, is_done);
    }

    /// Whether all other ranks on this core have already reached the current step, so that yielding to them is useless.
    /// It also records on the board that this rank has reached the step.
    #[inline(never)]
    fn is_last_on_core(&self) -> bool {
        let (stamp, core) = (self.step.get(), Cores::current());
        self.board().note_wait(stamp, core);
        self.has_whole_host
            && !self.others().any(|rank| self.members[rank].board.may_need(core, stamp))
    }

    /// Waits until no member is still reading the step in `slot` of this rank's board.
    #[inline(never)]
    pub(super) fn wait_for_readers(&self, slot: usize) {
        while let Some((rank, stamp)) = self.reader_of(slot) {
            self.wait(rank, &self.members[rank].finish_waiters, || self.has_finished(rank, stamp));
        }
    }

    /// Waits until the member `from` has published the current step. Every `POLLS_PER_CALL_CHECK` polls it checks that
    /// `from` is in the same call, so that a mismatch gives an error and not a hang.
    #[inline(never)]
    pub(super) fn wait_for_step(&self, from: usize) -> Result {
        let (member, stamp, mut polls) = (&self.members[from], self.step.get(), 0_u32);
        self.wait(
            from,
            &member.step_waiters,
            #[inline(always)]
            || {
                polls = polls.wrapping_add(1);
                // Spinning on the board pays only early in a wait. A slow writer may need this rank to poll for its
                // messages, and a writer on the same core needs this rank to yield.
                let is_soon =
                    polls < tuning::POLLS_PER_CALL_CHECK && !self.runtime.takes_turns_with_ranks();
                let looks = if is_soon { tuning::BOARD_LOOKS_PER_POLL } else { 1 };
                shm::spin_until(looks, || member.board.has(stamp))
                    || (polls.is_multiple_of(tuning::POLLS_PER_CALL_CHECK)
                        && self.is_elsewhere(from))
            },
        );
        if member.board.has(stamp) { Ok(()) } else { Err(self.report_mismatch(from)) }
    }
}
