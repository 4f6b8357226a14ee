//! The state of the BTL from `btl_init` to `btl_finalize`, and its progress loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use am_rdma::engine::AddressSpace;
use config::{Counter, Settings};
use shm::{Event, Lane, Lanes, Node, PeerId};

use crate::gate::Threading;
use crate::idle::Idle;
use crate::messages::Messages;
use crate::one_sided::OneSided;
use crate::opal::process::{self, Name, Proc};
use crate::opal::verbose::explain;
use crate::roster::Roster;
use crate::say;
use crate::serving::Serving;
use crate::statistics::{COUNTS, Statistics};

pub struct Btl {
    pub messages: Messages,
    pub one_sided: OneSided,
    serving: Arc<Serving>,
    idle: Idle,
    pub roster: Roster,
    pub node: Node,
    connect_timeout: Duration,
    statistics: Option<Statistics>,
}

impl Btl {
    /// Opens the node and publishes its address.
    pub fn open(
        settings: Settings,
        threading: Threading,
        memory: AddressSpace,
    ) -> Result<Self, String> {
        let statistics = settings.stats.then(|| Statistics::start(Counter::OF_BTL));
        let (node, Lanes { messages, requests, replies }) =
            Node::open(&settings, Proc::own().name().0, &COUNTS)
                .map_err(|error| error.to_string())?;
        if let Some(why) = node.scif_error()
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
            roster: Roster::new(&settings),
            node,
            connect_timeout: settings.connect_timeout,
            statistics,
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
                Event::NoSingleCopy(name, why) => {
                    explain(format_args!("goes without single copy for {}: {why}", Name(name)));
                }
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
        let deadline = Instant::now() + self.connect_timeout;
        while self.messages.has_waiting(peer) {
            if Instant::now() > deadline {
                return say(format_args!(
                    "{} gives up on messages that nobody took within {:?}; receive every message \
                     before finalizing, or raise btl_rsamsh_connect_timeout",
                    Proc::own().name(),
                    self.connect_timeout
                ));
            }
            if self.progress() == 0 {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }

    /// Prints the statistics if they were asked for, and disconnects.
    pub fn close(self) {
        self.statistics.into_iter().for_each(Statistics::print);
    }
}
