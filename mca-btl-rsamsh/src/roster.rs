//! Which processes rsamsh carries traffic for, and telling Open MPI when it no longer can.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};

use config::{Settings, SingleCopy};
use shm::{Address, Node, PeerId, Unreachable, Way, lock};

use crate::opal::module::{self, ErrorCallback};
use crate::opal::process::{self, Name, Proc};
use crate::opal::verbose::explain;
use crate::say;

pub struct Roster {
    on_error: OnceLock<ErrorCallback>,
    /// Each module asks about each process, and finding out may take a fetch and a connect.
    decided: Mutex<HashMap<Name, Option<PeerId>>>,
    lost: Mutex<HashSet<PeerId>>,
    /// Some process is reached through another BTL.
    shares_the_job: AtomicBool,
    complaint: Once,
    single_copy: SingleCopy,
}

impl Roster {
    pub fn new(settings: &Settings) -> Self {
        Self {
            on_error: OnceLock::new(),
            decided: Mutex::default(),
            lost: Mutex::default(),
            shares_the_job: AtomicBool::new(!process::job_is_on_one_node()),
            complaint: Once::new(),
            single_copy: settings.single_copy,
        }
    }

    /// The peer for `proc`, if rsamsh is to carry its traffic. That process decides alike.
    pub fn claim(&self, node: &Node, proc: Proc) -> Option<PeerId> {
        let known = lock(&self.decided).get(&proc.name()).copied();
        let peer = known.unwrap_or_else(|| {
            let peer = self.decide(node, proc);
            *lock(&self.decided).entry(proc.name()).or_insert(peer)
        });
        self.shares_the_job.fetch_or(peer.is_none(), Relaxed);
        peer
    }

    fn decide(&self, node: &Node, proc: Proc) -> Option<PeerId> {
        let (own, theirs) = (Proc::own().name(), proc.name());
        let leave = |why: &dyn Display| {
            explain(format_args!("leaves {theirs} to another BTL: {why}"));
            None
        };
        if module::has_rival() {
            return leave(&"that one ranks as high, as smcuda does in a job that uses GPUs");
        }
        if theirs == own {
            return Some(PeerId::OWN);
        }
        // Only within a job is the flag reliable. Fetching an address from another host is slow, and of no
        // use without SCIF.
        let is_distant = theirs.job() == own.job() && !proc.is_on_node();
        if is_distant && node.address().scif_node().is_none() {
            return leave(&Unreachable::Host);
        }
        let Some(published) = proc.published() else { return leave(&"it does not run rsamsh") };
        let add = if is_distant { Node::add_distant_peer } else { Node::add_peer };
        match Address::from_bytes(&published)
            .and_then(|address| Ok((add(node, &address)?, address)))
        {
            Ok((peer, address)) => {
                explain(format_args!("reaches {theirs} {}", self.path(node.address(), &address)));
                Some(peer)
            }
            Err(why) => {
                if why != Unreachable::Host {
                    self.complaint.call_once(|| {
                        say(format_args!("{own} leaves {theirs} to another BTL: {why}"))
                    });
                }
                leave(&why)
            }
        }
    }

    /// How a pair talks, and why.
    fn path(&self, own: &Address, theirs: &Address) -> &'static str {
        match own.way_to(theirs) {
            Ok(Way::Scif) if own.scif_node() == theirs.scif_node() => {
                "over SCIF: btl_rsamsh_transport is scif"
            }
            Ok(Way::Scif) => "over SCIF: it is on another SCIF node",
            _ if self.single_copy == SingleCopy::Off => {
                "through shared memory alone: it is on this host, and btl_rsamsh_single_copy is off"
            }
            _ => "through shared memory, with single copy where that pays: it is on this host",
        }
    }

    /// Whether every message for this process comes through rsamsh. Only ob1 registers for errors,
    /// so without that another PML is at work.
    pub fn carries_everything(&self) -> bool {
        !self.shares_the_job.load(Relaxed) && self.on_error.get().is_some()
    }

    pub fn set_error_callback(&self, callback: ErrorCallback) {
        self.on_error.get_or_init(|| callback);
    }

    pub fn is_lost(&self, peer: PeerId) -> bool {
        lock(&self.lost).contains(&peer)
    }

    /// Ends the job, unless it was started to outlive the loss of a process.
    pub fn report_loss(&self, node: &Node, peer: PeerId, why: &dyn Display) {
        if lock(&self.lost).insert(peer) {
            let name = Name(node.label_of(peer));
            say(format_args!("error: {} lost {name}: {why}", Proc::own().name()));
            self.raise(Proc::named(name));
        }
    }

    /// Ends the job.
    pub fn report_failure(&self, why: &dyn Display) {
        say(format_args!("error: {} {why}", Proc::own().name()));
        self.raise(None);
    }

    fn raise(&self, culprit: Option<Proc>) {
        match self.on_error.get() {
            Some(callback) => callback.call(culprit),
            None => std::process::abort(),
        }
    }
}
