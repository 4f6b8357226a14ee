//! Which processes rsamsh carries traffic for.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};

use config::{Cause, Diagnosis, Settings, SingleCopy};
use opal::output::{diagnose, explain, say};
use opal::process::{self, Name, Proc};
use rustc_hash::FxHashMap;
use shm::{Address, Interconnect, Node, PeerId, Unreachable, lock};
use zerocopy::IntoBytes;

use crate::facts::{Facts, HAS_COLLECTIVES, HAS_WINDOWS};

/// Why a process is left to another BTL.
enum Obstacle {
    Rival,
    NoRsamsh,
    DividedHost,
    Unreachable(Unreachable),
}

impl From<Unreachable> for Obstacle {
    fn from(why: Unreachable) -> Self {
        Self::Unreachable(why)
    }
}

impl From<Obstacle> for Diagnosis {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Rival => Cause::RivalBtl.of(
                "for one of the two that ranks as high, as smcuda does in a job that uses GPUs",
            ),
            Obstacle::NoRsamsh => Cause::Other.of("it does not run rsamsh"),
            Obstacle::DividedHost => Cause::Other
                .of("some ranks of this host need the stock BTL, which must then have all"),
            Obstacle::Unreachable(why) => Self::from(&shm::Error::from(why)),
        }
    }
}

/// A process that rsamsh carries traffic for.
#[derive(Clone, Copy)]
pub struct Peer {
    pub id: PeerId,
    pub facts: Facts,
    /// The two processes share memory, and are not just joined by SCIF.
    pub is_nearby: bool,
    /// The BTL may serve the pair. If not, only the components that need no BTL do.
    pub is_for_btl: bool,
}

pub struct Peers {
    facts: Mutex<Facts>,
    /// The decision for each process so far. Every component asks about every process, and deciding may take a fetch
    /// from the modex and a connect.
    decided: Mutex<FxHashMap<Name, Option<Peer>>>,
    /// The facts of processes that are not peers, kept because reading them may take a fetch from another host.
    strangers: Mutex<FxHashMap<Name, Option<Facts>>>,
    /// Some process is reached through another transport, whose messages would not end a sleep.
    shares_the_job: AtomicBool,
    /// Some rank of this host cannot be reached through rsamsh, and this rank has the stock BTL to fall back on.
    is_host_divided: OnceLock<bool>,
    complaint: Once,
    single_copy: SingleCopy,
}

impl Peers {
    pub fn new(settings: &Settings) -> Self {
        Self {
            facts: Mutex::default(),
            decided: Mutex::default(),
            strangers: Mutex::default(),
            shares_the_job: AtomicBool::new(!process::job_is_on_one_node()),
            is_host_divided: OnceLock::new(),
            complaint: Once::new(),
            single_copy: settings.single_copy,
        }
    }

    pub fn own_facts(&self) -> Facts {
        *lock(&self.facts)
    }

    /// Applies `change` to this process's facts, and publishes them in the modex behind the node's address.
    pub fn publish(&self, node: &Node, change: impl FnOnce(&mut Facts)) -> Result<(), Diagnosis> {
        let facts = &mut *lock(&self.facts);
        change(facts);
        facts.has_collectives = HAS_COLLECTIVES.load(Relaxed).into();
        if facts.has_collectives != 0 {
            facts.placement = process::placement().map(u32::to_ne_bytes);
        }
        facts.has_windows = HAS_WINDOWS.load(Relaxed).into();
        process::publish(&[node.address().to_bytes(), facts.as_bytes()].concat())
    }

    /// Finds out whether some rank of this host cannot use rsamsh. All then use the stock BTL, since that cannot serve
    /// only some pairs: on 5.0 it crashes, and on 4.1 windows fail. Each obstacle that counts here parts the ranks into
    /// groups, so every rank meets one.
    pub fn survey(&self, node: &Node, procs: impl Iterator<Item = Proc>) {
        self.is_host_divided.get_or_init(|| {
            let own = Proc::own().name();
            let mut others = procs.filter(|proc| proc.name() != own && proc.is_neighbour());
            let divides = |proc: Proc| {
                let outcome = self
                    .read(proc)
                    .and_then(|(address, _)| Ok(node.address().interconnect_to(&address)?));
                let obstacle = outcome
                    .err()
                    .filter(|why| !matches!(why, Obstacle::Unreachable(Unreachable::Transport)));
                // The decision is stored, since asking the modex again for what was never published would take seconds.
                obstacle
                    .map(|obstacle| {
                        self.leave(proc.name(), obstacle);
                        lock(&self.decided).insert(proc.name(), None);
                    })
                    .is_some()
            };
            self.own_facts().has_stock_btl != 0 && others.any(divides)
        });
    }

    /// The peer for `proc`, if rsamsh is to carry its traffic. The decision is made once, and `proc` makes the same one
    /// about us.
    pub fn claim(&self, node: &Node, proc: Proc) -> Option<Peer> {
        let known = lock(&self.decided).get(&proc.name()).copied();
        let peer = known.unwrap_or_else(|| {
            let peer =
                self.decide(node, proc).map_err(|obstacle| self.leave(proc.name(), obstacle)).ok();
            *lock(&self.decided).entry(proc.name()).or_insert(peer)
        });
        self.shares_the_job.fetch_or(peer.is_none(), Relaxed);
        peer
    }

    /// The peer for `name`, if it has been claimed. `MPI_Init` claims all that it can of this job's ranks on this host.
    pub fn claimed(&self, name: Name) -> Option<Peer> {
        lock(&self.decided).get(&name).copied().flatten()
    }

    /// The facts of any process that runs this version of rsamsh. They may have to be fetched from another host.
    pub fn facts_of(&self, name: Name) -> Option<Facts> {
        self.claimed(name).map(|peer| peer.facts).or_else(|| {
            let read =
                || Some(self.own_facts().judge(Address::from_bytes(&name.published()?).ok()?.1));
            *lock(&self.strangers).entry(name).or_insert_with(read)
        })
    }

    /// Whether every process that this one may hear from is a peer. Only then may it sleep, since only peers ring its
    /// doorbell.
    pub fn are_all(&self) -> bool {
        !self.shares_the_job.load(Relaxed)
    }

    /// Notes that some traffic goes through a transport that rings no doorbell.
    pub fn note_other_transport(&self) {
        self.shares_the_job.store(true, Relaxed);
    }

    /// The address and the facts that `proc` has published. It fails if another BTL must carry the pair's traffic.
    fn read(&self, proc: Proc) -> Result<(Address, Facts), Obstacle> {
        let (address, facts) =
            Address::from_bytes(&proc.name().published().ok_or(Obstacle::NoRsamsh)?)?;
        let own = self.own_facts();
        if own.has_rival(facts) && !own.both_bypass_btls(facts) {
            return Err(Obstacle::Rival);
        }
        Ok((address, own.judge(facts)))
    }

    fn decide(&self, node: &Node, proc: Proc) -> Result<Peer, Obstacle> {
        let (own, theirs, facts) = (Proc::own().name(), proc.name(), self.own_facts());
        let is_divided = self.is_host_divided.get() == Some(&true);
        if theirs == own {
            let is_for_btl = !is_divided;
            return match (facts.bypasses_btls == 0, facts.has_rival(facts), is_divided) {
                (true, true, _) => Err(Obstacle::Rival),
                (true, _, true) => Err(Obstacle::DividedHost),
                _ => Ok(Peer { id: PeerId::OWN, facts, is_nearby: true, is_for_btl }),
            };
        }
        // Open MPI's flag for "on this node" is reliable only within a job. Fetching an address from another host is
        // slow, and of no use without SCIF.
        let is_distant = theirs.job() == own.job() && !proc.is_on_node();
        if is_distant && node.address().scif_node().is_none() {
            return Err(Unreachable::Host.into());
        }
        let (address, their_facts) = self.read(proc)?;
        let is_for_btl = !(is_divided && proc.is_neighbour() && their_facts.has_stock_btl != 0);
        if !is_for_btl && !facts.both_bypass_btls(their_facts) {
            return Err(Obstacle::DividedHost);
        }
        let id =
            if is_distant { node.add_distant_peer(&address) } else { node.add_peer(&address) }?;
        explain(format_args!("reaches {theirs} {}", self.path(node.address(), &address)));
        let is_nearby =
            !is_distant && node.address().interconnect_to(&address) == Ok(Interconnect::Memory);
        Ok(Peer { id, facts: their_facts, is_nearby, is_for_btl })
    }

    /// Says why the process `name` is left to another BTL. The first obstacle that the user may not have meant is
    /// always printed, and the others only in the verbose output.
    fn leave(&self, name: Name, obstacle: Obstacle) {
        let is_surprise =
            matches!(&obstacle, Obstacle::Unreachable(why) if *why != Unreachable::Host);
        let predicate = format!("leaves {name} to another BTL: {}", diagnose(&obstacle.into()));
        if is_surprise {
            self.complaint.call_once(|| say(format_args!("{} {predicate}", Proc::own().name())));
        }
        explain(predicate);
    }

    /// Says by which path a pair talks, and why, for the verbose output.
    fn path(&self, own: &Address, theirs: &Address) -> &'static str {
        match own.interconnect_to(theirs) {
            Ok(Interconnect::Scif) if own.scif_node() == theirs.scif_node() => {
                "over SCIF: btl_rsamsh_transport is scif"
            }
            Ok(Interconnect::Scif) => "over SCIF: it is on another SCIF node",
            _ if self.single_copy == SingleCopy::Off => {
                "through shared memory alone: it is on this host, and btl_rsamsh_single_copy is off"
            }
            _ => "through shared memory, with single copy where that pays: it is on this host",
        }
    }
}
