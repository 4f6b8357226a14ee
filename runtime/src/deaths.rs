//! Peers that leave or are lost, and reporting that.

use std::collections::HashMap;
use std::sync::Mutex;

use config::{Cause, Diagnosis};
use engine::Fault;
use opal::hooks::PmlHooks;
use opal::output::{diagnose, explain, say};
use opal::process::{Name, Proc};
use shm::{Event, PeerId, lock};

use crate::core::Runtime;
use crate::one_sided::Token;

/// Why each peer was lost, until that is reported.
#[derive(Default)]
pub struct Deaths(Mutex<HashMap<PeerId, Option<Diagnosis>>>);

impl Deaths {
    /// Only the first reason counts.
    fn note(&self, peer: PeerId, why: Diagnosis) {
        lock(&self.0).entry(peer).or_insert(Some(why));
    }

    /// Why `peer` was lost, for the one caller that is to report it.
    fn take_unreported(&self, peer: PeerId) -> Option<Diagnosis> {
        lock(&self.0).get_mut(&peer)?.take()
    }

    fn is_reported(&self, peer: PeerId) -> bool {
        matches!(lock(&self.0).get(&peer), Some(None))
    }
}

impl Runtime {
    /// osc/rdma ignores a failure status, and would go on with wrong data. So the peer is given up.
    #[cold]
    pub(crate) fn fail(&self, token: Token, fault: Fault) {
        if !self.has_lost(token.peer()) {
            self.lose(token.peer(), Cause::Other.of(fault));
        }
        token.fail();
    }

    #[cold]
    pub(crate) fn handle_events(&self) {
        for event in self.node.take_events() {
            match event {
                Event::Left(peer) => self.forget(peer),
                Event::Lost(peer, error) => {
                    self.lose(peer, Diagnosis::from(&error));
                    self.forget(peer);
                }
                Event::Broken(error) => {
                    say(format_args!(
                        "error: {} {}",
                        Proc::own().name(),
                        diagnose(&(&error).into())
                    ));
                    self.raise(None);
                }
                Event::NoSingleCopy(name, why) => {
                    explain(format_args!(
                        "goes without single copy for {}: {}",
                        Name(name),
                        diagnose(&(&why).into())
                    ));
                }
            }
        }
    }

    fn forget(&self, peer: PeerId) {
        self.clients().for_each(|client| client.forget(peer));
        self.one_sided.forget(peer);
    }

    /// Gives a peer up. That ends the job, unless it was started to outlive a process, or has disconnected
    /// from the peer's.
    pub fn lose(&self, peer: PeerId, why: Diagnosis) {
        self.deaths.note(peer, why);
        self.report(peer);
    }

    /// Whether Open MPI has been told that `peer`, which has gone, is lost. It has then recycled the
    /// requests that waited for that peer, and their callbacks must not run.
    pub fn has_lost(&self, peer: PeerId) -> bool {
        self.handle_events();
        // It may have died while the two jobs were apart, and have been joined again since.
        self.report(peer);
        self.deaths.is_reported(peer)
    }

    fn report(&self, peer: PeerId) {
        let (own, name) = (Proc::own().name(), Name(self.node.label_of(peer)));
        let is_apart =
            |hooks: &PmlHooks| name.job() != own.job() && hooks.is_disconnected_from(name.job());
        if !self.hooks.get().is_some_and(is_apart)
            && let Some(why) = self.deaths.take_unreported(peer)
        {
            say(format_args!("error: {own} lost {name}: {}", diagnose(&why)));
            self.raise(Proc::named(name));
        }
    }

    fn raise(&self, culprit: Option<Proc>) {
        if !self.clients().fold(false, |is_told, client| client.raise(culprit) | is_told) {
            std::process::abort();
        }
    }
}
