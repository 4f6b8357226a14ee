//! The waits of a team's member: for another member's step, for the readers of one of its own slots, and for a desk.

use std::task::{Context, Poll, ready};

use policy::tuning;
use runtime::Wait;
use schedules::Mode;
use shm::{Cores, Waiters, Words};

use super::Team;
use crate::desks::Desk;
use crate::waiting::poll_until;

impl Team {
    /// Waits until `is_done`, which `member` brings about. If this rank sleeps, it enlists in `waiters` to be woken.
    #[inline(always)]
    fn poll(
        &self,
        task: &Context<'_>,
        member: usize,
        waiters: &Waiters<Words>,
        is_done: impl FnMut() -> bool,
    ) -> Poll<()> {
        let runtime = &*self.coll.runtime;
        let wait = || Wait {
            waiters: Some(waiters),
            is_last_on_core: runtime.takes_turns_with_ranks() && self.is_last_on_core(),
            ..self.reporter.reason(self.entry, Some(self.members[member].rank)).into()
        };
        let polled = poll_until(runtime, self.mode, task, wait, is_done);
        if polled.is_pending() {
            self.coll.engine.note_awaited(self.members[member].rank);
            if runtime.takes_turns_with_ranks() && self.is_last_on_core() {
                self.coll.engine.note_last_on_core();
            }
        }
        polled
    }

    /// Whether all other ranks on this core have already reached the current step, so that yielding to them is useless.
    /// It also records on the board that this rank has reached the step.
    #[inline(never)]
    fn is_last_on_core(&self) -> bool {
        let core = Cores::current();
        self.board().note_wait(self.step, core);
        self.has_whole_host
            && !self.members.iter().any(|member| member.board.may_need(core, self.step))
    }

    /// Waits until no member is still reading the step in `slot` of this rank's board.
    #[inline(never)]
    pub(super) fn poll_readers(&self, task: &Context<'_>, slot: usize) -> Poll<()> {
        while let Some((rank, stamp)) = self.reader_of(slot) {
            let waiters = &self.members[rank].finish_waiters;
            ready!(self.poll(task, rank, waiters, || self.has_finished(rank, stamp)));
        }
        Poll::Ready(())
    }

    /// Waits, once memory has run out, until readers have finished with some desk, and puts that in `desk`.
    #[cold]
    pub(super) fn poll_desk(&self, task: &Context<'_>, desk: &mut Option<Box<Desk>>) -> Poll<()> {
        let (runtime, wait) =
            (&*self.coll.runtime, || self.reporter.reason(self.entry, None).into());
        poll_until(runtime, self.mode, task, wait, || {
            *desk = self.coll.desks.take(runtime, &self.roster);
            desk.is_some()
        })
    }

    /// Waits for the current step of `writer`, and returns whether it has come. Every `POLLS_PER_CALL_CHECK` polls it
    /// checks that `writer` is in the same call, so that a mismatch gives an error and not a hang.
    #[inline(never)]
    pub(super) fn poll_step(&self, task: &Context<'_>, writer: usize) -> Poll<bool> {
        if self.has_stopped.get() {
            return Poll::Ready(false);
        }
        let (member, stamp, mut polls) = (&self.members[writer], self.step, self.polls.get());
        let waited = self.poll(
            task,
            writer,
            &member.step_waiters,
            #[inline(always)]
            || {
                polls = polls.wrapping_add(1);
                if self.is_one_of_several && self.mode == Mode::Blocking {
                    // This wait spans a round on the network. It polls and yields as Open MPI's waits there do.
                    opal::progress::run();
                }
                // Spinning on the board pays only early in a blocking wait. A slow writer may need this rank to poll
                // for its messages, and a writer on the same core needs this rank to yield.
                let is_soon = polls < tuning::POLLS_PER_CALL_CHECK
                    && self.mode == Mode::Blocking
                    && !self.coll.runtime.takes_turns_with_ranks();
                let looks = if is_soon { tuning::BOARD_LOOKS_PER_POLL } else { 1 };
                shm::spin_until(looks, || member.board.has(stamp))
                    || (polls.is_multiple_of(tuning::POLLS_PER_CALL_CHECK)
                        && self.is_elsewhere(writer))
            },
        );
        self.polls.set(if waited.is_ready() { 0 } else { polls });
        ready!(waited);
        if !member.board.has(stamp) {
            self.stop_for(writer);
        }
        Poll::Ready(!self.has_stopped.get())
    }
}
