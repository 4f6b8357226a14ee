//! [`Target`], which serves the one-sided requests of all peers.

mod dma;
mod jobs;
mod locking;
mod parts;
mod requests;
mod server;

use config::Settings;
use policy::Chunks;
use shm::{Message, PeerId};
use zerocopy::FromZeros;

use crate::channel::{Inlet, Outlet};
use crate::fault::Malformed;
use crate::host::Host;
use crate::wire::Reply;
use server::{Job, Server};

/// Applies the requests of all peers to a [`Host`], and sends the replies.
pub struct Target<O, I, H> {
    inlet: I,
    server: Server<O, H>,
}

impl<O: Outlet, I: Inlet, H: Host> Target<O, I, H> {
    /// A target that reads `requests`, applies them to `host`, and answers through `replies`.
    pub fn new(settings: &Settings, requests: I, replies: O, host: H) -> Self {
        let (jobs, flushing, windows, output, runs, postponed) = Default::default();
        let chunks = Chunks::new(settings);
        Self {
            inlet: requests,
            server: Server {
                outlet: replies,
                host,
                chunks,
                jobs,
                chunks_per_poll: policy::tuning::chunks_per_poll(),
                flushing,
                windows,
                output,
                runs,
                postponed,
            },
        }
    }

    /// Serves the requests that have arrived, and works off the backlog. Returns a count of events, which is zero only
    /// if nothing happened.
    ///
    /// The target helps with single copies only if `is_free` says that this process has no transfer of its own to copy.
    /// When both processes have one, swapping halves gains nothing and moves data between their caches.
    #[inline]
    pub fn progress(&mut self, is_free: bool) -> usize {
        let server = &mut self.server;
        let events = self.inlet.poll(
            #[inline(always)]
            |message| server.serve(message).map_err(|Malformed| "a malformed one-sided request"),
        ) + self.work_off(is_free);
        if events == 0 {
            self.server.outlet.idle();
        }
        events
    }

    /// Serves a request that the caller has received itself, not through the inlet. Returns false if it is malformed.
    pub fn deliver(&mut self, message: Message<'_>) -> bool {
        self.server.serve(message).is_ok()
    }

    /// Queues an empty reply of a `kind` that the engine does not know. The caller's code at `to` must take that reply
    /// out before it reaches the origin.
    pub fn notify(&mut self, to: PeerId, kind: u8) {
        self.server.defer(to, Job::Reply(kind, Reply::new_zeroed()));
    }

    /// Works off the backlog and the postponed requests as [`Self::progress`] does, but reads no new requests.
    #[inline(always)]
    pub fn work_off(&mut self, is_free: bool) -> usize {
        let server = &mut self.server;
        let mut events = if server.jobs.is_empty() { 0 } else { server.work(is_free) };
        if !server.postponed.is_empty() {
            events += server.serve_postponed();
        }
        server.flushing = server.outlet.flush();
        events
    }

    /// Whether every request that has been read is served, and every reply has left the outlet.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.server.jobs.is_empty() && self.server.postponed.is_empty() && !self.server.flushing
    }

    /// The outlet through which replies are sent.
    pub fn outlet(&mut self) -> &mut O {
        &mut self.server.outlet
    }

    /// The inlet through which requests arrive.
    #[inline]
    pub fn inlet(&mut self) -> &mut I {
        &mut self.inlet
    }

    /// The host that requests are applied to.
    #[inline]
    pub fn host(&mut self) -> &mut H {
        &mut self.server.host
    }

    /// Drops the jobs, DMA windows and postponed requests of a peer that has left or died.
    pub fn forget(&mut self, peer: PeerId) {
        self.server.jobs.forget(peer);
        self.server.windows.retain(|(to, ..)| *to != peer);
        self.server.postponed.retain(|request| request.from != peer);
        self.server.outlet.forget(peer);
    }
}
