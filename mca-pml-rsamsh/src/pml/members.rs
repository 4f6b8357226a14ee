//! What the PML does when Open MPI adds or removes processes and communicators.

use std::sync::atomic::Ordering::Relaxed;

use opal::communicator::{Communicator, Side};
use opal::process::Proc;
use runtime::Runtime;
use shm::{PeerId, lock};

use super::{Pml, State};
use crate::matching::Envelope;

impl Pml {
    /// Records `proc` as a neighbour if it shares memory with this process and runs rsamsh's PML too. Returns whether it
    /// is one.
    pub fn add_process(&self, runtime: &Runtime, proc: Proc) -> bool {
        let peer = runtime.neighbour(proc).filter(|peer| peer.facts.has_pml != 0);
        peer.inspect(|peer| {
            assert!(
                peer.id.index() < Envelope::PEERS,
                "the PML cannot number more than 32767 processes on one host"
            );
            self.has_neighbours.fetch_or(peer.id != PeerId::OWN, Relaxed);
            lock(&self.neighbours).insert(proc.name(), peer.id);
        })
        .is_some()
    }

    /// Whether any other process sends to this one through this PML, and so may need its progress.
    #[inline(always)]
    pub fn has_neighbours(&self) -> bool {
        self.has_neighbours.load(Relaxed)
    }

    /// If any of `procs` is a neighbour, waits until all backlogs have gone into the rings, where the messages outlive
    /// this process.
    pub fn remove_processes(&self, runtime: &Runtime, mut procs: impl Iterator<Item = Proc>) {
        if procs.any(|proc| lock(&self.neighbours).contains_key(&proc.name())) {
            runtime.drain(|| self.state.lock().outgoing.has_backlog());
        }
    }

    /// Fixes which ranks of a new communicator this PML carries. Returns `None` if it needs an alias and none is left.
    pub fn add_communicator(&self, communicator: Communicator) -> Option<()> {
        let peers = {
            let neighbours = lock(&self.neighbours);
            let members = communicator.members(Side::Remote);
            Vec::from_iter(members.map(|name| neighbours.get(&name).copied()))
        };
        self.add_routes(communicator.context(), communicator.extended_id(), &peers)
    }

    /// Drops the messages that were sent on a freed communicator and never received, including those still in the
    /// rings. Otherwise they would match receives on the next communicator that gets its context id.
    pub fn remove_communicator(&self, runtime: &Runtime, communicator: Communicator) {
        let mut state = self.state.lock();
        (0..runtime.polls_to_drain()).any(|_| state.read_messages() == 0);
        let State { incoming, outgoing, .. } = &mut *state;
        incoming.forget_communicator(outgoing, communicator.context());
        self.unlock_and_fetch(state);
    }
}
