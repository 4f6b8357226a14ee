//! What the PML does when Open MPI adds or removes processes and communicators.

use opal::communicator::{Communicator, Side};
use opal::process::Proc;
use runtime::{PmlUse, Runtime};
use shm::lock;

use super::{Pml, State};
use crate::matching::Envelope;
use crate::routes::{Neighbour, Routes};

impl Pml {
    /// Records `proc` as a neighbour if it shares memory with this process and runs rsamsh's PML too.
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

    /// If any of `procs` is a neighbour, waits until all backlogs have gone into the rings, where the messages outlive
    /// this process.
    pub fn remove_processes(&self, runtime: &Runtime, mut procs: impl Iterator<Item = Proc>) {
        if procs.any(|proc| lock(&self.neighbours).contains_key(&proc.name())) {
            runtime.drain(|| self.state.lock().outgoing.has_backlog());
        }
    }

    /// Fixes which ranks of a new communicator this PML carries. An envelope holds the sender's context id, so a
    /// communicator whose members number it differently is left to ob1.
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

    /// Drops the messages that were sent on a freed communicator and never received, including those still in the
    /// rings. Otherwise they would match receives on the next communicator that gets its context id.
    pub fn remove_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        let mut state = self.state.lock();
        (0..runtime.polls_to_drain()).any(|_| state.is_posting_twin || state.read_messages() == 0);
        let State { incoming, outgoing, .. } = &mut *state;
        incoming.forget_context(outgoing, communicator.context());
        self.unlock_and_fetch(state);
    }
}
