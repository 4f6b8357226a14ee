//! Finds out where a communicator's ranks run, and whether rsamsh can do their collectives. That rests only on facts
//! published at start-up, so the ranks agree without a message.

use std::sync::{Arc, Mutex};

use opal::communicator::{Communicator, Side};
use opal::process::{Name, Proc};
use runtime::Runtime;
use schedules::{Layout, Placement};
use shm::{PeerId, lock};

/// What the communicators with one list of members have in common.
pub struct Site {
    pub layout: Layout,
    /// The peer for each member of this host's team, or `None` if some share no memory with this rank.
    pub peers: Option<Box<[PeerId]>>,
    names: Box<[Name]>,
}

impl Site {
    /// Returns `None` unless all ranks belong to this job and run rsamsh's coll and PML. Ranks of one host that share
    /// no memory are left to Open MPI too. They fall into groups, so each of them finds one that it cannot reach.
    fn new(runtime: &Runtime, communicator: Communicator) -> Option<Self> {
        let (names, own) = (Box::from_iter(communicator.members(Side::Local)), Proc::own().name());
        let place = |name: &Name| {
            let facts = runtime.facts_of(*name)?;
            let [host, locality @ ..] = facts.placement.map(u32::from_ne_bytes);
            (facts.has_collectives != 0 && facts.has_pml != 0)
                .then_some(Placement { host, locality })
        };
        names.iter().all(|name| name.job() == own.job()).then_some(())?;
        let placements: Vec<_> = names.iter().map(place).collect::<Option<_>>()?;
        let layout = Layout::new(&placements, communicator.rank());
        let peer = |rank: &usize| match names[*rank] {
            name if name == own => Some(PeerId::OWN),
            name => runtime.known_neighbour(name).map(|peer| peer.id),
        };
        let peers: Option<_> = layout.team.ranks.iter().map(peer).collect();
        (peers.is_some() || layout.host_count() > 1).then_some(Self { layout, peers, names })
    }

    /// Whether some messages of `communicator` may go through the inner PML, which rsamsh's own wait polls only now and then.
    pub fn uses_inner_pml(&self, communicator: Communicator) -> bool {
        !(self.is_on_one_host() && communicator.is_nameable())
    }

    pub fn is_on_one_host(&self) -> bool {
        self.layout.host_count() == 1
    }
}

/// Keeps the latest site, so that duplicates of a communicator share one and do not each work out their own.
#[derive(Default)]
pub struct Sites(Mutex<Option<Arc<Site>>>);

impl Sites {
    pub fn find(&self, runtime: &Runtime, communicator: Communicator) -> Option<Arc<Site>> {
        let is_same =
            |site: &Arc<Site>| communicator.members(Side::Local).eq(site.names.iter().copied());
        let latest = lock(&self.0).clone().filter(is_same);
        latest.or_else(|| {
            let site = Arc::new(Site::new(runtime, communicator)?);
            Some(lock(&self.0).insert(site).clone())
        })
    }
}
