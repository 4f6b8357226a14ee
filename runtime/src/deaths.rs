//! What the runtime does when a peer leaves in order or is lost, and how it tells Open MPI and the user.

use config::{Cause, Diagnosis};
use engine::Fault;
use opal::hooks::PmlHooks;
use opal::output::{diagnose, explain, say};
use opal::process::{Name, Proc};
use shm::{Event, PeerId};

use crate::core::Runtime;
use crate::one_sided::Token;

impl Runtime {
    /// Ends a one-sided operation that failed, by giving up its peer. osc/rdma ignores a failure status, and would
    /// otherwise go on with wrong data.
    #[cold]
    pub(crate) fn fail(&self, token: Token, fault: Fault) {
        if !self.has_lost(token.peer()) {
            self.lose(token.peer(), Cause::Other.of(fault));
        }
        token.fail();
    }

    /// Acts on what the service thread has noticed, since that thread may not call Open MPI itself.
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

    /// Gives a peer up, and reports `why`. That ends the job, unless the job was started to outlive a process, or has
    /// disconnected from the peer's job.
    pub fn lose(&self, peer: PeerId, why: Diagnosis) {
        self.losses.note(peer, why);
        self.report(peer);
    }

    /// Whether Open MPI has been told that `peer`, which has gone, is lost. Open MPI has then recycled the requests
    /// that waited for that peer, so their callbacks must not run.
    pub fn has_lost(&self, peer: PeerId) -> bool {
        self.handle_events();
        // The peer may have died unreported while its job was disconnected from ours, and the jobs may have been joined
        // again since.
        self.report(peer);
        self.losses.is_reported(peer)
    }

    /// Reports the loss of `peer` once, unless the peer is of a job that ours has disconnected from and so no longer
    /// depends on.
    fn report(&self, peer: PeerId) {
        let (own, name) = (Proc::own().name(), Name(self.node.label_of(peer)));
        let is_apart =
            |hooks: &PmlHooks| name.job() != own.job() && hooks.is_disconnected_from(name.job());
        if !self.hooks.get().is_some_and(is_apart)
            && let Some(why) = self.losses.take_unreported(peer)
        {
            say(format_args!("error: {own} lost {name}: {}", diagnose(&why)));
            self.raise(Proc::named(name));
        }
    }

    /// Passes an error to every component that can tell Open MPI, and aborts the job if none can, since it would
    /// otherwise hang.
    fn raise(&self, culprit: Option<Proc>) {
        if !self.clients().fold(false, |is_told, client| client.raise(culprit) | is_told) {
            opal::selection::end_job();
        }
    }
}
