//! What a member of a team waits for.

use policy::tuning;
use runtime::{Awaited, Detail, Reason, Wait};
use shm::{Cores, Waiters, Words};

use super::{Result, Team};

impl Team {
    /// The reason for waiting in the current call, for a member or for any.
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

    #[inline(always)]
    fn wait(&self, member: usize, waiters: &Waiters<Words>, is_done: impl FnMut() -> bool) {
        let is_last_on_core = self.runtime.takes_turns_with_ranks() && self.is_last_on_core();
        let wait =
            Wait { waiters: Some(waiters), is_last_on_core, ..self.reason(Some(member)).into() };
        // It has no limit, and a death ends the job.
        let _ = self.runtime.wait(wait, is_done);
    }

    /// Whether all other ranks of this core have reached this step. It says that this one has.
    #[inline(never)]
    fn is_last_on_core(&self) -> bool {
        let (stamp, core) = (self.step.get(), Cores::current());
        self.board().note_wait(stamp, core);
        self.has_whole_host
            && !self.others().any(|rank| self.members[rank].board.may_need(core, stamp))
    }

    #[inline(never)]
    pub(super) fn wait_for_readers(&self, slot: usize) {
        while let Some((rank, stamp)) = self.reader_of(slot) {
            self.wait(rank, &self.members[rank].finish_waiters, || self.has_finished(rank, stamp));
        }
    }

    /// Waits until `from` has published this step, unless it never will.
    #[inline(never)]
    pub(super) fn wait_for_step(&self, from: usize) -> Result {
        let (member, stamp, mut polls) = (&self.members[from], self.step.get(), 0_u32);
        self.wait(
            from,
            &member.step_waiters,
            #[inline(always)]
            || {
                polls = polls.wrapping_add(1);
                // A writer that takes long may need this rank to serve it, and one on the same core needs that core.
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
