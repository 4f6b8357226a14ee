//! Forms a communicator's teams, one on each host. The ranks exchange the addresses of their boards and map them, and
//! either all get a team or none does.

use std::cell::{Cell, OnceCell};
use std::sync::{Arc, LazyLock};

use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal::process::{self, Name, Proc};
use runtime::{Agreement, PmlUse, Runtime};
use shm::{Link, PeerId, Place, Region, User};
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

/// What each rank tells the others in the allgather that forms the teams. It is small enough to travel in one slot.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct RankInfo {
    /// The address of the rank's board, in the rank's own address space.
    address: u64,
    /// The random number that marks the board as open.
    identity: u64,
    /// The lowest rank of the communicator that shares memory with this rank. Ranks with the same leader form a team.
    leader: u32,
    /// The index of the board's segment in the rank's arena.
    segment: u32,
    /// A bit for each index, which is set if this rank has mapped that segment of every other member of its team.
    mapped: u32,
    locality: Locality,
}

/// Whether every rank has already mapped the segments of all its team's boards. None can then fail to reach a board,
/// so the ranks need no second allgather to tell each other. That is so for most communicators but a job's first.
fn are_boards_mapped(infos: &[RankInfo]) -> bool {
    let mapped = infos.iter().fold(u32::MAX, |mapped, info| mapped & info.mapped);
    infos.iter().all(|info| mapped.checked_shr(info.segment).is_some_and(|bits| bits & 1 != 0))
}

/// A rank of the communicator that is on this host.
struct Local {
    rank: usize,
    peer: PeerId,
    /// The link, if the two are connected yet. Holding it keeps the peer's segments mapped even if the peer leaves.
    link: Option<Arc<Link>>,
}

impl Local {
    /// The bits of [`RankInfo::mapped`] for this member alone. A rank reaches its own board in any case.
    fn mapped_segments(&self) -> u32 {
        let arena = self.link.as_ref().and_then(|link| link.arena());
        if self.peer == PeerId::OWN {
            u32::MAX
        } else {
            arena.map_or(0, |arena| arena.mapped_segments() as u32)
        }
    }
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

/// Connects to `local` if need be, and maps its board. `own` is this rank's board. Returns
/// `None` if the peer is lost or its board cannot be mapped.
fn member(
    runtime: &Runtime,
    agreement: Agreement<'_>,
    local: &Local,
    info: RankInfo,
    own: &Region,
) -> Option<Member> {
    let &Local { rank, peer, .. } = local;
    let link = if peer == PeerId::OWN {
        None
    } else {
        Some(local.link.clone().or_else(|| runtime.wait_for_link(peer))?)
    };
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

/// Forms the teams by one or two allgathers of the `previous` module, so all ranks must call it together. Every rank
/// gets `None` if any rank cannot take part, or if no two ranks share memory.
pub fn form(
    runtime: &'static Runtime,
    desks: &'static Desks,
    previous: Collectives,
) -> Result<Option<Formed>> {
    let communicator = previous.communicator();
    if !are_all_willing(runtime, communicator) {
        return Ok(None);
    }
    let own = Proc::own().name();
    let peer = |name| {
        if name == own {
            Some(PeerId::OWN)
        } else {
            runtime.known_neighbour(name).map(|peer| peer.id)
        }
    };
    // Asking for a link starts its handshake, so all handshakes overlap with each other and with the allgather.
    let local = |rank, peer| Local { rank, peer, link: runtime.node.link(peer).ok() };
    let names = communicator.members(Side::Local).enumerate();
    let locals = Vec::from_iter(names.filter_map(|(rank, name)| Some(local(rank, peer(name)?))));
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
    let identity = fastrand::u64(1..);
    let own_info = region.as_ref().map(|region| {
        region.clear();
        Board::new(region.clone().into_words(), identity).open();
        let address = region.address(0).expose_provenance() as u64;
        RankInfo {
            address,
            identity,
            leader: locals[0].rank as u32,
            segment: arena.segment_of(address, board::LEN).map_or(u32::MAX, |index| index as u32),
            mapped: locals.iter().fold(u32::MAX, |mapped, local| mapped & local.mapped_segments()),
            locality: *LOCALITY,
        }
    });

    let agree = || {
        let is_shared = |infos: &Vec<RankInfo>| {
            infos.iter().enumerate().any(|(rank, info)| info.leader as usize != rank)
        };
        let Some((infos, region)) =
            agreement.exchange(own_info)?.filter(is_shared).zip(region.as_ref())
        else {
            return Ok(None);
        };
        let members: Option<Box<[_]>> = locals
            .iter()
            .map(|local| member(runtime, agreement, local, infos[local.rank], region))
            .collect();
        let members = if are_boards_mapped(&infos) {
            Some(members.expect(
                "a peer named a board outside the shared memory that it said the board was in",
            ))
        } else {
            agreement.confirm(members)?
        };
        let Some(members) = members else { return Ok(None) };
        let tree =
            Tree::shared(Vec::from_iter(locals.iter().map(|local| infos[local.rank].locality)));
        let team = Team::new(runtime, desks, communicator.context(), members, tree);
        let hosts = (ranks < infos.len()).then(|| hosts(&infos, locals[team.rank].rank));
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
        let host = seats.get(info.leader as usize).map_or(sizes.len(), |seat| seat.host);
        sizes.resize(sizes.len().max(host + 1), 0);
        seats.push(Seat { host, member: sizes[host] });
        sizes[host] += 1;
    }
    let leaders = (0..infos.len()).filter(|rank| infos[*rank].leader as usize == *rank).collect();
    Hosts { host: seats[own].host, seats: seats.into(), leaders }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn the_second_allgather_is_spared_only_if_every_rank_has_mapped_every_board() {
        let of = |ranks: [(u32, u32); 2]| {
            are_boards_mapped(&ranks.map(|(segment, mapped)| RankInfo {
                segment,
                mapped,
                ..RankInfo::new_zeroed()
            }))
        };
        assert!(of([(0, 0b1), (0, 0b1)]) && of([(0, 0b101), (2, 0b111)]));
        assert!(
            !of([(0, 0b1), (0, 0)])
                && !of([(0, 0b1), (1, 0b11)])
                && !of([(0, u32::MAX), (32, u32::MAX)])
        );
    }
}
