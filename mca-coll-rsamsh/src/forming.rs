//! How the ranks of a communicator agree to form teams, one on each host, and when a board may be used again.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};

use config::Diagnosis;
use opal::collectives::{Collectives, Leaders};
use opal::communicator::Side;
use opal::output::{diagnose, explain};
use opal::process::{self, Name, Proc};
use runtime::{PmlUse, Runtime};
use shm::{Distance, PeerId, Place, Region, User, lock};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::board::Board;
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
    pub count: usize,
    pub host: usize,
    /// Only the first rank of a team has it.
    pub leaders: Option<Leaders>,
}

/// The teams of communicators that have been freed. `MPI_Comm_free` waits for nobody, so their boards may still be read.
#[derive(Default)]
pub struct Retired(Mutex<Vec<Team>>);

impl Retired {
    pub fn add(&self, team: Team) {
        team.board().set_identity(0);
        lock(&self.0).push(team);
        self.sweep();
    }

    fn sweep(&self) {
        let teams = &mut *lock(&self.0);
        teams
            .extract_if(.., |team| team.is_unread())
            .for_each(|team| team.runtime.node.arena().free(team.board().address()));
    }
}

/// Whether every rank has the component. Those that have it all find the same.
fn are_all_willing(runtime: &Runtime, names: &[Name]) -> bool {
    let is_willing = |name: &Name| {
        runtime
            .facts_of(*name)
            .is_some_and(|facts| facts.has_collectives != 0 && facts.pml != PmlUse::OFF)
    };
    names.iter().all(|name| name.job() == names[0].job()) && names.iter().all(is_willing)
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
    (peer, card): (PeerId, Card),
    own: &Region,
    ranks: usize,
) -> Option<Member> {
    let link = if peer == PeerId::OWN { None } else { Some(runtime.wait_for_link(peer)?) };
    let region = match link.as_ref().map(|link| runtime.find(link, card.address, own.len())) {
        None => own.clone(),
        Some(Place::Mapped(segment, offset)) => segment.part(offset, own.len()),
        Some(Place::Unmappable(why)) => or_explain(Err(why.into()))?,
        Some(_) => return None,
    };
    Some(Member {
        peer,
        link,
        board: Board::new(region, ranks),
        identity: card.identity,
        unfinished: Cell::default(),
        distance: Cell::new(Distance::new(runtime.settings.far_latency)),
    })
}

/// This is collective. If any rank cannot take part, or no two share memory, none gets a team.
pub fn form(
    runtime: &'static Runtime,
    retired: &Retired,
    previous: Collectives,
) -> Result<Option<(Team, Option<Hosts>)>> {
    let names = Vec::from_iter(previous.communicator.members(Side::Local));
    if !are_all_willing(runtime, &names) {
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
    let locals = Vec::from_iter(
        names.iter().enumerate().filter_map(|(rank, name)| Some((rank, peer(*name)?))),
    );
    let (arena, ranks) = (runtime.node.arena(), locals.len());
    retired.sweep();
    let region = or_explain(
        arena.allocate(User::Transport, Board::len(ranks), 1).map_err(|why| (&why).into()),
    );
    let identity = RandomState::new().hash_one(own.0) | 1;
    let address = region.as_ref().map_or(0, |region| {
        region.part(0, Board::head_len(ranks)).clear();
        Board::new(region.clone(), ranks).set_identity(identity);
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
            .map(|(rank, peer)| member(runtime, (*peer, cards[*rank]), region, ranks))
            .collect();
        let votes = previous.allgather(&u8::from(members.is_some()))?;
        let Some(members) = members.filter(|_| !votes.contains(&0)) else { return Ok(None) };
        let rank =
            locals.iter().position(|(_, peer)| *peer == PeerId::OWN).expect("it is a member");
        let hosts =
            (ranks < names.len()).then(|| hosts(previous, &cards, locals[rank].0)).transpose()?;
        let tree = Tree::new(&Vec::from_iter(locals.iter().map(|(rank, _)| cards[*rank].locality)));
        Ok(Some((Team::new(runtime, members, rank, tree), hosts)))
    };
    let outcome = agree();
    if let Some(region) = region.filter(|_| !matches!(outcome, Ok(Some(_)))) {
        arena.free(region.address(0));
    }
    outcome
}

fn hosts(previous: Collectives, cards: &[Card], own: usize) -> Result<Hosts> {
    let (mut places, mut sizes) = (Vec::<(usize, usize)>::new(), Vec::new());
    for card in cards {
        let host = places.get(card.leader).map_or(sizes.len(), |(host, _)| *host);
        sizes.resize(sizes.len().max(host + 1), 0);
        places.push((host, sizes[host]));
        sizes[host] += 1;
    }
    let leaders = Leaders::split(previous.communicator, cards[own].leader == own)?;
    Ok(Hosts { count: sizes.len(), host: places[own].0, places: places.into(), leaders })
}
