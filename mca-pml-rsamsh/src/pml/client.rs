//! The PML as a [`Client`] of the runtime, which polls it and asks it whether the rank may sleep.

use std::sync::atomic::Ordering::Relaxed;

use opal::pml::call::{ANY_TAG, Envelope};
use runtime::{Client, Runtime, Unfinished};
use shm::{PeerId, PollSet};
use status::{Need, Stall, What};

use super::{Pml, State};
use crate::open_mpi::need_of_message;

/// How many entries of a queue the note on a long wait looks at, and how many of them it names.
const MOST_SEEN: usize = 4096;
const MOST_NAMED: usize = 32;

/// The first few of `envelopes` that are the program's own, and not those of a collective.
fn programs(envelopes: impl Iterator<Item = Envelope>) -> impl Iterator<Item = Need> {
    let own = envelopes.take(MOST_SEEN).filter(|envelope| envelope.tag >= ANY_TAG);
    own.take(MOST_NAMED).map(need_of_message)
}

impl Client for Pml {
    fn progress(&self, _: &Runtime) -> usize {
        self.poll()
    }

    fn prepare_to_sleep(&self) -> bool {
        self.state.try_lock().is_some_and(|mut state| {
            state.receiver.prepare_to_sleep()
                & state.outgoing.encoder.sender.prepare_to_sleep()
                & state.outgoing.requests.ended.is_empty()
                & state.incoming.remote.is_empty()
        })
    }

    fn sweep(&self) {
        self.state.lock().receiver.visit_all();
    }

    fn add_to(&self, set: &mut PollSet) -> bool {
        // The shortcut is about to open again, and the state may have changed since it last was.
        self.idle_probe.store(0, Relaxed);
        self.state.try_lock().is_some_and(|state| {
            let State { receiver, incoming, outgoing } = &*state;
            !incoming.is_full()
                && !outgoing.has_backlog()
                && !outgoing.encoder.sender.would_prepare()
                && outgoing.requests.ended.is_empty()
                && receiver.add_to(set)
        })
    }

    /// If another thread holds the lock, this assumes that it is starting something.
    fn has_unfinished(&self) -> bool {
        self.state
            .try_lock()
            .is_none_or(|state| state.incoming.has_unfinished() || state.outgoing.has_unfinished())
    }

    fn deputize(&self, _: &Runtime) -> usize {
        self.poll_as_deputy()
    }

    fn left_for_deputy(&self) -> Unfinished {
        let State { incoming, outgoing, .. } = &*self.state.lock();
        if outgoing.has_backlog() {
            Unfinished::Backlog
        } else if incoming.has_unfinished() || outgoing.has_sends() {
            Unfinished::Work
        } else {
            Unfinished::Nothing
        }
    }

    fn name_awaited(&self, peers: &mut Vec<PeerId>) {
        self.state.peek(|state| peers.extend(state.outgoing.awaited.peers()));
    }

    fn describe(&self, stall: &mut Stall) -> bool {
        // The communicators cannot be destroyed while the lock is held.
        let describe = |State { incoming, outgoing, .. }: &mut State| {
            let started = programs(incoming.receives()).chain(programs(outgoing.envelopes()));
            stall.underway.extend(started);
            stall.unexpected.extend(programs(incoming.unreceived()).filter_map(|need| {
                match need.what {
                    What::Receive(message) => Some(message),
                    _ => None,
                }
            }));
        };
        self.state.update_quietly(describe).is_some()
    }

    fn carries(&self, context: u32, rank: i32) -> bool {
        self.is_shared(context, rank).is_some()
    }

    fn catch_up(&self, runtime: &Runtime) {
        // The deputy may have read the messages, but has then left their requests to be completed.
        let has_news = |state: &State| {
            state.receiver.has_records() || !state.outgoing.requests.ended.is_empty()
        };
        if self.state.peek(has_news) {
            (0..runtime.polls_to_drain()).any(|_| self.progress(runtime) == 0);
        }
    }

    fn has_queued(&self, is_member: &dyn Fn(PeerId) -> bool) -> bool {
        self.state.lock().outgoing.has_queued_for(is_member)
    }

    fn forget(&self, peer: PeerId) {
        self.state.lock().outgoing.encoder.sender.forget(peer);
    }
}
