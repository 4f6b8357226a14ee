//! The deputy: a thread that moves the rank's messages and collectives on while the rank is outside MPI.
//!
//! A peer that waits calls it (`summons.rs`), and it runs on that peer's core, which has nothing else to do. It is in
//! the rank's own address space, so it runs the rank's own code, and needs no protocol of its own. It leaves to the
//! rank whatever would call Open MPI or the program, such as completing a request.

use std::thread::yield_now;
use std::time::Instant;

use config::Counter;
use opal::output::explain;
use policy::tuning;
use shm::Cores;

use crate::bias::{is_deputy, visit};
use crate::core::{Runtime, Unfinished};
use crate::lock::disturb;
use crate::reason::Reason;
use crate::statistics::COUNTS;

impl Runtime {
    /// The deputy's life: it sleeps until a peer calls, and works on that peer's core.
    pub(crate) fn serve_as_deputy(&self) {
        shm::accept_own_fences();
        while let Some(core) = self.presence.wait_for_call() {
            // Where the kernel refuses that, as under a cpuset for each rank, the work is done on the rank's own core.
            Cores::move_to(core);
            let has_worked = visit(shm::fence_own_threads, || {
                self.work_while_absent(core);
                self.renew_signs();
            });
            if !has_worked {
                explain(
                    "moves messages only in its own calls, since the kernel refuses membarrier",
                );
                self.presence.dismiss();
            }
            disturb();
            self.presence.end_visit(core);
        }
    }

    /// Polls in the rank's place, until that is back, nothing has moved for a while, or the deputy is dismissed.
    fn work_while_absent(&self, core: usize) {
        let (polls, mut idle_turns, mut last_step) = (self.presence.polls(), 0, Instant::now());
        while self.presence.polls() == polls && self.presence.called_to() == Some(core) {
            let events = self.clients().map(|client| client.deputize(self)).sum::<usize>()
                + self.one_sided.deputize();
            if events > 0 {
                COUNTS.add(Counter::ServedByThread, events as u64);
                self.presence.note_step();
                (idle_turns, last_step) = (0, Instant::now());
                continue;
            }
            // This rank may itself be waiting for one that is absent.
            idle_turns += u32::from(!self.call_for_help());
            if idle_turns > tuning::DEPUTY_IDLE_TURNS
                || last_step.elapsed() > tuning::LONGEST_IDLE_VISIT
                || self.unfinished() == Unfinished::Nothing
            {
                return;
            }
            yield_now();
        }
    }

    fn unfinished(&self) -> Unfinished {
        self.clients().map(|client| client.left_for_deputy()).max().unwrap_or(Unfinished::Nothing)
    }

    /// Takes down the signs of work that has ended, so that peers stop calling. The rank only ever raises them, which
    /// costs it least.
    fn renew_signs(&self) {
        self.presence.clear_signs();
        let unfinished = self.unfinished();
        if unfinished >= Unfinished::Work {
            self.presence.note_work();
        }
        if unfinished == Unfinished::Backlog {
            self.presence.note_backlog();
        }
    }

    /// Tells the runtime that an operation has started which outlasts its MPI call, and which the deputy can move on.
    /// Call it after the operation is in the component's state.
    #[inline(always)]
    pub fn note_started(&self) {
        crate::pace::note_unfinished();
        self.presence.note_work();
    }

    /// [`Self::wait_until`] for code that the deputy may run too. Only a service thread or a one-sided operation with
    /// a [`Token::Internal`](crate::Token::Internal) may bring the condition about.
    pub fn wait_for_service(&self, reason: Reason, mut is_done: impl FnMut() -> bool) {
        if !is_deputy() {
            return self.wait_until(reason, is_done);
        }
        while !is_done() {
            if self.one_sided.deputize() == 0 {
                yield_now();
            }
        }
    }

    /// Ends the deputy for good. A component calls this before it drops anything that the deputy may reach.
    pub fn dismiss_deputy(&self) {
        self.deputy.dismiss();
    }
}
