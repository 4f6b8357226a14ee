//! How the ranks of a communicator agree to form teams, one on each host.

use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal::process::{self, Name, Proc};
use runtime::{Agreement, PmlUse, Runtime};
use shm::{PeerId, Place, Region, User};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::board::{self, Board};
use crate::desks::Desks;
use crate::team::{Member, Result, Team};
use crate::tree::{Locality, Tree};

static LOCALITY: LazyLock<Locality> =
    LazyLock::new(|| Locality::parse(&process::locality().unwrap_or_default()));

/// What each rank tells the others.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct RankInfo {
    /// The address of its board.
    address: u64,
    identity: u64,
    /// The lowest rank that it shares memory with.
    leader: usize,
    locality: Locality,
}

/// What a communicator that spans hosts has beside its team.
pub struct Hosts {
    /// For each rank, that of its leader among the leaders, and its own in its team.
    pub places: Box<[(usize, usize)]>,
    /// The first rank of each team.
    pub leaders: Box<[usize]>,
    pub host: usize,
}

/// Whether every rank has the component. Those that have it all find the same.
pub fn are_all_willing(runtime: &Runtime, communicator: Communicator) -> bool {
    let is_willing = |name: Name| {
        runtime
            .facts_of(name)
            .is_some_and(|facts| facts.has_collectives != 0 && facts.pml != PmlUse::OFF)
    };
    let (names, job) = (|| communicator.members(Side::Local), Proc::own().name().job());
    names().all(|name| name.job() == job) && names().all(is_willing)
}

fn member(
    runtime: &Runtime,
    agreement: Agreement<'_>,
    (rank, peer): (usize, PeerId),
    info: RankInfo,
    own: &Region,
) -> Option<Member> {
    let link = if peer == PeerId::OWN { None } else { Some(runtime.wait_for_link(peer)?) };
    let region = match link.as_ref().map(|link| runtime.find(peer, link, info.address, own.len())) {
        None => own.clone(),
        Some(Place::Mapped(segment, offset)) => segment.part(offset, own.len()),
        Some(Place::Unmappable(why)) => agreement.or_explain(Err(why))?,
        Some(_) => return None,
    };
    let waiters = |address| {
        link.as_ref()
            .map_or_else(|| Some(runtime.node.waiters(address)), |link| link.waiters(address))
    };
    Some(Member {
        rank,
        peer,
        step_waiters: waiters(info.address)?,
        finish_waiters: waiters(info.address + 1)?,
        link,
        board: Board::new(region.into_words(), info.identity),
        desk_segment: OnceCell::new(),
        unfinished: Cell::default(),
    })
}

/// This is collective. If any rank cannot take part, or no two share memory, none gets a team.
pub fn form(
    runtime: &'static Runtime,
    desks: &'static Desks,
    previous: Collectives,
) -> Result<Option<(Team, Option<Hosts>)>> {
    let communicator = previous.communicator();
    if !are_all_willing(runtime, communicator) {
        return Ok(None);
    }
    let names = Vec::from_iter(communicator.members(Side::Local));
    let own = Proc::own().name();
    let peer = |name| {
        if name == own {
            Some(PeerId::OWN)
        } else {
            runtime.known_neighbour(name).map(|peer| peer.id)
        }
    };
    let locals = Vec::from_iter(
        names.iter().enumerate().filter_map(|(rank, name)| Some((rank, peer(*name)?))),
    );
    let (arena, ranks) = (runtime.node.arena(), locals.len());
    let allocate = || {
        desks
            .reserve(runtime, ranks)?
            .then(|| arena.allocate(User::Transport, board::LEN, board::ALIGNMENT))
            .transpose()
    };
    let agreement =
        Agreement { collectives: previous, fallback: "leaves a communicator to another coll" };
    let region = agreement.or_explain(allocate()).flatten();
    let identity = RandomState::new().hash_one(own.0) | 1;
    let own_info = region.as_ref().map(|region| {
        region.clear();
        Board::new(region.clone().into_words(), identity).open();
        let address = region.address(0).expose_provenance() as u64;
        RankInfo { address, identity, leader: locals[0].0, locality: *LOCALITY }
    });

    let agree = || {
        let is_shared = |infos: &Vec<RankInfo>| {
            infos.iter().enumerate().any(|(rank, info)| info.leader != rank)
        };
        let Some((infos, region)) =
            agreement.exchange(own_info)?.filter(is_shared).zip(region.as_ref())
        else {
            return Ok(None);
        };
        // All handshakes run at once.
        locals.iter().for_each(|(_, peer)| _ = runtime.node.link(*peer));
        let members: Option<Box<[_]>> = locals
            .iter()
            .map(|&(rank, peer)| member(runtime, agreement, (rank, peer), infos[rank], region))
            .collect();
        let Some(members) = agreement.confirm(members)? else { return Ok(None) };
        let tree =
            Tree::shared(Vec::from_iter(locals.iter().map(|(rank, _)| infos[*rank].locality)));
        let team = Team::new(runtime, desks, communicator.context(), members, tree);
        let hosts = (ranks < names.len()).then(|| hosts(&infos, locals[team.rank].0));
        Ok(Some((team, hosts)))
    };
    let outcome = agree();
    if let Some(region) = region.filter(|_| !matches!(outcome, Ok(Some(_)))) {
        arena.free(region.address(0));
    }
    outcome
}

fn hosts(infos: &[RankInfo], own: usize) -> Hosts {
    let (mut places, mut sizes) = (Vec::<(usize, usize)>::new(), Vec::new());
    for info in infos {
        let host = places.get(info.leader).map_or(sizes.len(), |(host, _)| *host);
        sizes.resize(sizes.len().max(host + 1), 0);
        places.push((host, sizes[host]));
        sizes[host] += 1;
    }
    let leaders = (0..infos.len()).filter(|rank| infos[*rank].leader == *rank).collect();
    Hosts { host: places[own].0, places: places.into(), leaders }
}
