//! What the PML does when Open MPI adds or removes processes and communicators.

use opal::communicator::{Communicator, Side};
use opal::process::Proc;
use runtime::{PmlUse, Runtime};
use shm::lock;

use super::{Pml, State};
use crate::matching::Envelope;
use crate::routes::{Neighbour, Routes};

impl Pml {
    /// Notes whether we may carry the messages of `proc`.
    pub fn add_process(&self, runtime: &Runtime, proc: Proc) {
        if let Some(peer) = runtime.neighbour(proc).filter(|peer| peer.facts.pml != PmlUse::OFF) {
            assert!(
                peer.id.index() < Envelope::PEERS,
                "the PML cannot number more than 65535 processes on one host"
            );
            let neighbour =
                Neighbour { peer: peer.id, has_threads: peer.facts.pml == PmlUse::THREADS };
            lock(&self.neighbours).insert(proc.name(), neighbour);
        }
    }

    /// Gets all that waits for room into the rings, if we carry any of `procs`.
    pub fn remove_processes(&self, runtime: &Runtime, mut procs: impl Iterator<Item = Proc>) {
        if procs.any(|proc| lock(&self.neighbours).contains_key(&proc.name())) {
            runtime.drain(|| self.state.lock().outgoing.has_backlog());
        }
    }

    pub fn add_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        if communicator.has_common_context() {
            let neighbours = lock(&self.neighbours);
            let members =
                |side| communicator.members(side).map(|name| neighbours.get(&name).copied());
            let has_outsiders =
                members(Side::Local).chain(members(Side::Remote)).any(|member| member.is_none());
            let routes = Routes::new(
                members(Side::Remote),
                has_outsiders,
                runtime.facts().pml == PmlUse::THREADS,
            );
            self.set_routes(communicator.context(), routes);
        }
    }

    /// Drops the messages that have come for it and were never received, since its context will be used again.
    pub fn remove_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        let mut state = self.state.lock();
        (0..runtime.polls_to_drain()).any(|_| state.is_posting_twin || state.read_messages() == 0);
        let State { incoming, outgoing, .. } = &mut *state;
        incoming.forget_context(outgoing, communicator.context());
        self.unlock_and_fetch(state);
    }
}
