//! How the ranks of a communicator agree to form teams, one on each host.

use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use config::Diagnosis;
use opal::collectives::Collectives;
use opal::communicator::{Communicator, Side};
use opal::output::{diagnose, explain};
use opal::process::{self, Name, Proc};
use runtime::{PmlUse, Runtime};
use shm::{Distance, PeerId, Place, Region, User};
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
struct Card {
    /// That of its board, or 0 if it has none.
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

fn or_explain<T>(outcome: std::result::Result<T, Diagnosis>) -> Option<T> {
    outcome
        .inspect_err(|why| {
            explain(format_args!("leaves a communicator to another coll: {}", diagnose(why)))
        })
        .ok()
}

fn member(
    runtime: &Runtime,
    (rank, peer): (usize, PeerId),
    card: Card,
    own: &Region,
) -> Option<Member> {
    let link = if peer == PeerId::OWN { None } else { Some(runtime.wait_for_link(peer)?) };
    let region = match link.as_ref().map(|link| runtime.find(peer, link, card.address, own.len())) {
        None => own.clone(),
        Some(Place::Mapped(segment, offset)) => segment.part(offset, own.len()),
        Some(Place::Unmappable(why)) => or_explain(Err(why.into()))?,
        Some(_) => return None,
    };
    let waiters = |address| {
        link.as_ref()
            .map_or_else(|| Some(runtime.node.waiters(address)), |link| link.waiters(address))
    };
    Some(Member {
        rank,
        peer,
        step_waiters: waiters(card.address)?,
        finish_waiters: waiters(card.address + 1)?,
        link,
        board: Board::new(region.into_words(), card.identity),
        desk_segment: OnceCell::new(),
        unfinished: Cell::default(),
        distance: Cell::new(Distance::new(runtime.settings.far_latency)),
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
    let region = or_explain(allocate().map_err(|why| (&why).into())).flatten();
    let identity = RandomState::new().hash_one(own.0) | 1;
    let address = region.as_ref().map_or(0, |region| {
        region.clear();
        Board::new(region.clone().into_words(), identity).open();
        region.address(0).expose_provenance() as u64
    });

    let agree = || {
        let cards = previous.allgather(&Card {
            address,
            identity,
            leader: locals[0].0,
            locality: *LOCALITY,
        })?;
        let is_shared = cards.iter().enumerate().any(|(rank, card)| card.leader != rank);
        let Some(region) =
            region.as_ref().filter(|_| is_shared && cards.iter().all(|card| card.address != 0))
        else {
            return Ok(None);
        };
        // All handshakes run at once.
        locals.iter().for_each(|(_, peer)| _ = runtime.node.link(*peer));
        let members: Option<Box<[_]>> = locals
            .iter()
            .map(|&(rank, peer)| member(runtime, (rank, peer), cards[rank], region))
            .collect();
        let votes = previous.allgather(&u8::from(members.is_some()))?;
        let Some(members) = members.filter(|_| !votes.contains(&0)) else { return Ok(None) };
        let tree =
            Tree::shared(Vec::from_iter(locals.iter().map(|(rank, _)| cards[*rank].locality)));
        let team = Team::new(runtime, desks, communicator.context(), members, tree);
        let hosts = (ranks < names.len()).then(|| hosts(&cards, locals[team.rank].0));
        Ok(Some((team, hosts)))
    };
    let outcome = agree();
    if let Some(region) = region.filter(|_| !matches!(outcome, Ok(Some(_)))) {
        arena.free(region.address(0));
    }
    outcome
}

fn hosts(cards: &[Card], own: usize) -> Hosts {
    let (mut places, mut sizes) = (Vec::<(usize, usize)>::new(), Vec::new());
    for card in cards {
        let host = places.get(card.leader).map_or(sizes.len(), |(host, _)| *host);
        sizes.resize(sizes.len().max(host + 1), 0);
        places.push((host, sizes[host]));
        sizes[host] += 1;
    }
    let leaders = (0..cards.len()).filter(|rank| cards[*rank].leader == *rank).collect();
    Hosts { host: places[own].0, places: places.into(), leaders }
}
