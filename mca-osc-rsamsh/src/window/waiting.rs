//! A window's waits. Each tells the runtime what it waits for, and fails if a member of the window dies.

use std::sync::atomic::Ordering::Relaxed;

use opal::process::Proc;
use runtime::{Reason, Wait, needs};
use shm::{LockMode, Waiters, Words};
use status::{Need, Scope, What};

use super::Window;
use crate::control::{Control, Signal};
use crate::error::{Error, Result};

/// What a wait on a window is for.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// This member's step in a barrier.
    Barrier(usize),
    /// This member's `MPI_Win_post`.
    Post(usize),
    /// The `MPI_Win_complete` of each origin that this rank has posted for.
    Completes,
    /// The lock in this member's control block.
    Lock(usize, &'a Control, LockMode),
    /// The end of some short work on this member's memory, which any member may be doing.
    Work,
}

impl Window {
    /// No two windows have the same control block at their first member.
    fn scope(&self) -> Scope {
        let first = &self.members[0];
        needs::scope((first.name, first.info.control), self.win.name(), || "a window".to_owned())
    }

    /// What a long wait needs, and whether nothing else can end it.
    fn need(&self, awaited: Awaited<'_>) -> (Need, bool) {
        let such = |what, is_needed: &dyn Fn(usize) -> bool| {
            let ranks = (0..self.members.len()).filter(|rank| is_needed(*rank));
            needs::need(what, ranks.map(|rank| self.members[rank].name))
        };
        let scope = self.scope();
        match awaited {
            Awaited::Barrier(rank) => {
                let awaited = self.members[rank].name.rank_beside(Proc::own().name());
                (such(What::Collective { scope, awaited, request: None }, &|_| true), true)
            }
            Awaited::Post(target) => (such(What::Post(scope), &|rank| rank == target), true),
            Awaited::Completes => {
                let is_open = |origin: usize| {
                    self.members[origin].posts.load(Relaxed)
                        != self.control.completes_of(origin).load(Relaxed)
                };
                (such(What::Complete(scope), &is_open), true)
            }
            Awaited::Lock(target, control, mode) => {
                let what = What::Lock { scope, target: self.members[target].name.rank() };
                let hold_of = |rank| control.hold_of(rank).load(Relaxed);
                let has_writer = (0..self.members.len())
                    .any(|rank| hold_of(rank) == LockMode::Exclusive as u8 + 1);
                // A reader that only readers keep out gets the lock in the end.
                (such(what, &|rank| hold_of(rank) != 0), has_writer || mode == LockMode::Exclusive)
            }
            Awaited::Work => (Need::of(What::Answer), false),
        }
    }

    /// Waits in `call` until `is_done`. It fails if any member is lost, since that member may hold a lock or owe a
    /// signal. If this rank sleeps, it enlists in `waiters` to be woken.
    #[inline(always)]
    pub(super) fn wait(
        &self,
        call: &'static str,
        awaited: Awaited<'_>,
        waiters: Option<&Waiters<Words>>,
        is_done: impl FnMut() -> bool,
    ) -> Result {
        let describe = &move || self.need(awaited);
        let wait = Wait {
            describe: Some(describe),
            waiters,
            depends_on: &self.peers,
            ..Reason::of(call).into()
        };
        self.runtime.wait(wait, is_done).map_err(|_| Error::ProcessFailed)
    }

    /// Waits until `signal`, in this rank's control block, has reached `least`.
    #[inline(always)]
    pub(super) fn wait_for_signal(
        &self,
        call: &'static str,
        awaited: Awaited<'_>,
        signal: Signal<'_>,
        least: u64,
    ) -> Result {
        self.wait(call, awaited, Some(&self.control.signal_waiters), || signal.get() >= least)
    }
}
