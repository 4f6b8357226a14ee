//! Forms a communicator's teams, one on each host. The ranks exchange the addresses of their boards and map them, and
//! either all get a team or none does.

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
use crate::error::Result;
use crate::team::{Member, Team};
use crate::transfer::BlockPlan;
use crate::tree::{Locality, Tree};

/// The cache, NUMA node and socket that the launcher has bound this rank to.
static LOCALITY: LazyLock<Locality> =
    LazyLock::new(|| Locality::parse(&process::locality().unwrap_or_default()));

/// What each rank tells the others in the allgather that forms the teams.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct RankInfo {
    /// The address of the rank's board, in the rank's own address space.
    address: u64,
    /// The random number that marks the board as open.
    identity: u64,
    /// The lowest rank of the communicator that shares memory with this rank. Ranks with the same leader form a team.
    leader: usize,
    locality: Locality,
}

/// Where a rank of a communicator that spans hosts belongs.
#[derive(Clone, Copy)]
pub struct Seat {
    /// The index of the rank's host in [`Hosts::leaders`].
    pub host: usize,
    /// The rank's index in that host's team.
    pub member: usize,
}

/// How the ranks of a communicator that spans hosts are divided into teams.
pub struct Hosts {
    /// The seat of each rank of the communicator.
    pub seats: Box<[Seat]>,
    /// For each host, the communicator rank of its leader, which is the first rank of its team.
    pub leaders: Box<[usize]>,
    /// The index of this rank's host in `leaders`.
    pub host: usize,
}

/// All that a communicator needs to run its collectives through rsamsh.
pub struct Formed {
    pub team: Team,
    /// This is `None` if the whole communicator is on one host.
    pub hosts: Option<Hosts>,
    pub plan: BlockPlan,
}

/// Whether all ranks of `communicator` belong to this job and run rsamsh's coll and PML. The answer rests only on facts
/// published at start-up, so the ranks agree without a message.
pub fn are_all_willing(runtime: &Runtime, communicator: Communicator) -> bool {
    let is_willing = |name: Name| {
        runtime
            .facts_of(name)
            .is_some_and(|facts| facts.has_collectives != 0 && facts.pml != PmlUse::OFF)
    };
    let (names, job) = (|| communicator.members(Side::Local), Proc::own().name().job());
    names().all(|name| name.job() == job) && names().all(is_willing)
}

/// Connects to `peer`, which is the communicator's rank `rank`, and maps its board. `own` is this rank's board. Returns
/// `None` if the peer is lost or its board cannot be mapped.
fn member(
    runtime: &Runtime,
    agreement: Agreement<'_>,
    rank: usize,
    peer: PeerId,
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

/// Forms the teams by two allgathers of the `previous` module, so all ranks must call it together. Every rank gets
/// `None` if any rank cannot take part, or if no two ranks share memory.
pub fn form(
    runtime: &'static Runtime,
    desks: &'static Desks,
    previous: Collectives,
) -> Result<Option<Formed>> {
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
        // All connections are started before `member` waits for the first, so that the handshakes overlap.
        locals.iter().for_each(|(_, peer)| _ = runtime.node.link(*peer));
        let members: Option<Box<[_]>> = locals
            .iter()
            .map(|&(rank, peer)| member(runtime, agreement, rank, peer, infos[rank], region))
            .collect();
        let Some(members) = agreement.confirm(members)? else { return Ok(None) };
        let tree =
            Tree::shared(Vec::from_iter(locals.iter().map(|(rank, _)| infos[*rank].locality)));
        let team = Team::new(runtime, desks, communicator.context(), members, tree);
        let hosts = (ranks < names.len()).then(|| hosts(&infos, locals[team.rank].0));
        Ok(Some(Formed { team, hosts, plan: BlockPlan::default() }))
    };
    let outcome = agree();
    if let Some(region) = region.filter(|_| !matches!(outcome, Ok(Some(_)))) {
        arena.free(region.address(0));
    }
    outcome
}

/// Groups the ranks into hosts by their leaders. `own` is this rank in the communicator.
fn hosts(infos: &[RankInfo], own: usize) -> Hosts {
    let (mut seats, mut sizes) = (Vec::<Seat>::new(), Vec::new());
    for info in infos {
        let host = seats.get(info.leader).map_or(sizes.len(), |seat| seat.host);
        sizes.resize(sizes.len().max(host + 1), 0);
        seats.push(Seat { host, member: sizes[host] });
        sizes[host] += 1;
    }
    let leaders = (0..infos.len()).filter(|rank| infos[*rank].leader == *rank).collect();
    Hosts { host: seats[own].host, seats: seats.into(), leaders }
}
