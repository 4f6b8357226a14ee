//! The state of the BTL from `btl_init` to `btl_finalize`, and its progress loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use am_rdma::engine::AddressSpace;
use config::Settings;
use shm::{Event, Lane, Lanes, Node, PeerId};

use crate::gate::Threading;
use crate::idle::Idle;
use crate::messages::Messages;
use crate::one_sided::OneSided;
use crate::opal::process::{self, Proc};
use crate::roster::Roster;
use crate::serving::Serving;
use crate::{say, say_counters};

pub struct Btl {
    pub messages: Messages,
    pub one_sided: OneSided,
    serving: Arc<Serving>,
    idle: Idle,
    pub roster: Roster,
    pub node: Node,
    settings: Settings,
}

impl Btl {
    /// Opens the node and publishes its address.
    pub fn open(
        settings: Settings,
        threading: Threading,
        memory: AddressSpace,
    ) -> Result<Self, String> {
        let (node, Lanes { messages, requests, replies }) =
            Node::open(&settings, Proc::own().name().0).map_err(|error| error.to_string())?;
        if let Some(Err(why)) = node.scif()
            && settings.scif_library != Settings::default().scif_library
        {
            say(format_args!("{} {why}", Proc::own().name()));
        }
        process::publish(node.address().to_bytes())?;
        let serving =
            Arc::new(Serving::new(&settings, threading, requests.receiver, replies.sender, memory));
        if settings.serve_from_thread {
            let serving = Arc::clone(&serving);
            node.on_nudge(move || serving.stand_in());
        }
        Ok(Self {
            messages: Messages::new(threading, messages),
            one_sided: OneSided::new(&settings, threading, requests.sender, replies.receiver),
            serving,
            idle: Idle::new(&settings, threading),
            roster: Roster::default(),
            node,
            settings,
        })
    }

    /// Returns how much happened. Callbacks may call this again; what is busy is then passed over.
    #[inline(always)]
    pub fn progress(&self) -> usize {
        let mut events = 0;
        if self.one_sided.is_busy() || self.node.is_rung(Lane::Replies) {
            events += self.one_sided.progress(self);
        }
        if self.serving.is_busy() || self.node.is_rung(Lane::Requests) {
            events += self.serving.progress(events == 0);
        }
        events += self.messages.receive();
        if self.messages.is_busy() {
            events += self.messages.flush(self, events == 0);
        }
        if self.node.has_events() {
            self.handle_events();
        }
        if self.idle.count(events) {
            self.rest();
        }
        events
    }

    #[cold]
    fn rest(&self) {
        let is_quiet = || {
            self.roster.carries_everything()
                && self.messages.is_quiet()
                && self.one_sided.is_quiet()
                && !self.serving.is_busy()
        };
        if self.idle.rest(&self.node, is_quiet) {
            self.serving.sweep();
        }
    }

    #[cold]
    pub fn handle_events(&self) {
        for event in self.node.take_events() {
            match event {
                Event::Left(peer) => self.forget(peer),
                Event::Lost(peer, error) => {
                    self.roster.report_loss(&self.node, peer, &error);
                    self.forget(peer);
                }
                Event::Broken(error) => self.roster.report_failure(&error),
            }
        }
    }

    fn forget(&self, peer: PeerId) {
        self.messages.forget(peer);
        self.one_sided.forget(peer);
        self.serving.forget(peer);
    }

    /// Whether Open MPI has been told that `peer`, which has gone, is lost. It has then recycled the
    /// requests that waited for that peer, and their callbacks must not run.
    pub fn has_lost(&self, peer: PeerId) -> bool {
        self.handle_events();
        self.roster.is_lost(peer)
    }

    /// Gets what is queued for `peer` into its ring, where it outlives this process.
    pub fn drain(&self, peer: PeerId) {
        let deadline = Instant::now() + self.settings.connect_timeout;
        while self.messages.has_waiting(peer) {
            if Instant::now() > deadline {
                return say(format_args!(
                    "{} gives up on messages that nobody took within {:?}; receive every message \
                     before finalizing, or raise btl_rsamsh_connect_timeout",
                    Proc::own().name(),
                    self.settings.connect_timeout
                ));
            }
            if self.progress() == 0 {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }

    /// Prints the statistics if they were asked for, and disconnects.
    pub fn close(self) {
        if !self.settings.stats {
            return;
        }
        let counters = (self.messages.counters().into_iter())
            .chain(self.one_sided.counters())
            .chain(self.node.counters())
            .chain(self.serving.counters())
            .chain(self.idle.counters());
        say_counters(&Proc::own().name().to_string(), counters);
    }
}
