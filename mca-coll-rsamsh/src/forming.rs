//! Forms a channel's team on one host. The members exchange the addresses of their boards by messages and map them, and
//! either all get a team or none does.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use config::Diagnosis;
use opal::output::{diagnose, explain};
use opal::retained::Retained;
use runtime::{Runtime, is_deputy};
use schedules::{Mode, Result, share};
use shm::{Link, PeerId, Place, Region, User, lock};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::board::{self, Board};
use crate::coll::Coll;
use crate::job::Movers;
use crate::messages::Messages;
use crate::site::Site;
use crate::team::{Member, Team};

/// A team, or `None` if some member cannot take part.
type Formed = Result<Option<Box<Team>>>;

/// What each member tells the others. It is all zeros if the member cannot take part.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct MemberInfo {
    /// The address of the member's board, in the member's own address space.
    address: u64,
    /// The random number that marks the board as open.
    identity: u64,
    /// The index of the board's segment in the member's arena.
    segment: u32,
    /// A bit for each index, which is set if this member has mapped that segment of every other member.
    mapped: u32,
}

/// Whether every member has already mapped the segments of all boards. None can then fail to reach a board, so the
/// members need no second round to tell each other. That is so for most teams but a job's first.
fn are_boards_mapped(infos: &[MemberInfo]) -> bool {
    let mapped = infos.iter().fold(u32::MAX, |mapped, info| mapped & info.mapped);
    infos.iter().all(|info| mapped.checked_shr(info.segment).is_some_and(|bits| bits & 1 != 0))
}

/// A member of the team that is being formed.
struct Local {
    rank: usize,
    peer: PeerId,
    /// The link, if the two are connected yet. Holding it keeps the peer's segments mapped even if the peer leaves.
    link: Option<Arc<Link>>,
}

impl Local {
    /// The bits of [`MemberInfo::mapped`] for this member alone. A rank reaches its own board in any case.
    fn mapped_segments(&self) -> u32 {
        let arena = self.link.as_ref().and_then(|link| link.arena());
        if self.peer == PeerId::OWN {
            u32::MAX
        } else {
            arena.map_or(0, |arena| arena.mapped_segments() as u32)
        }
    }
}

fn explain_failure(why: &shm::Error) {
    let cause = diagnose(&Diagnosis::from(why));
    explain(format_args!("does a communicator's collectives by messages: {cause}"));
}

/// Connects to `local` if need be, and maps its board. `own` is this rank's board. Returns `None` if the peer is lost or
/// its board cannot be mapped. It waits only for service threads, and so never for a rank's next MPI call.
fn member(runtime: &Runtime, local: &Local, info: MemberInfo, own: &Region) -> Option<Member> {
    let &Local { rank, peer, .. } = local;
    let link = if peer == PeerId::OWN {
        None
    } else {
        Some(local.link.clone().or_else(|| runtime.wait_for_link(peer))?)
    };
    let region = match link.as_ref().map(|link| runtime.find(peer, link, info.address, own.len())) {
        None => own.clone(),
        Some(Place::Mapped(segment, offset)) => segment.part(offset, own.len()),
        Some(Place::Unmappable(why)) => {
            explain_failure(why);
            return None;
        }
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
        copies: Default::default(),
        migrant: Default::default(),
        unfinished: Cell::default(),
    })
}

/// Allocates and opens this rank's board, and describes it.
fn open_board(coll: &Coll, locals: &[Local]) -> Option<(Region, MemberInfo)> {
    let arena = coll.runtime.node.arena();
    let allocate = || {
        let has_desks = coll.desks.reserve(&coll.runtime, locals.len())?;
        has_desks.then(|| arena.allocate(User::Transport, board::LEN, board::ALIGNMENT)).transpose()
    };
    let (region, identity) =
        (allocate().inspect_err(explain_failure).ok()??, fastrand::u64(1..u64::MAX));
    region.clear();
    Board::new(region.clone().into_words(), identity).open();
    let address = region.address(0).expose_provenance() as u64;
    let segment = arena.segment_of(address, board::LEN).map_or(u32::MAX, |index| index as u32);
    let mapped = locals.iter().fold(u32::MAX, |mapped, local| mapped & local.mapped_segments());
    Some((region, MemberInfo { address, identity, segment, mapped }))
}

/// Maps all members' boards, in one or two rounds of messages. `own` is this rank's board, if it has one.
async fn agree(
    site: &Site,
    messages: &Messages,
    locals: &[Local],
    own: Option<&(Region, MemberInfo)>,
) -> Result<Option<Box<[Member]>>> {
    let team = &site.layout.team;
    let mut infos = vec![MemberInfo::new_zeroed(); team.size()];
    own.inspect(|(_, info)| infos[team.own] = *info);
    share(messages, team, messages.entry, infos.as_mut_bytes()).await?;
    let Some((region, _)) = own.filter(|_| infos.iter().all(|info| info.identity != 0)) else {
        return Ok(None);
    };
    let member = |(local, info): (_, &_)| member(&messages.coll.runtime, local, *info, region);
    let members: Option<_> = locals.iter().zip(&infos).map(member).collect();
    if are_boards_mapped(&infos) {
        return Ok(Some(members.expect(
            "a peer named a board outside the shared memory that it said the board was in",
        )));
    }
    let mut has_any_failed = [u8::from(members.is_none())];
    share(messages, team, messages.entry, &mut has_any_failed).await?;
    Ok(members.filter(|_| has_any_failed == [0]))
}

/// Forms the team for a channel that waits in `mode`. All members must start this in the same call.
pub async fn form(coll: &'static Coll, site: &Site, messages: &Messages, mode: Mode) -> Formed {
    // Asking for a link starts its handshake, so all handshakes overlap with each other and with the first round.
    let local = |(&rank, &peer)| Local { rank, peer, link: coll.runtime.node.link(peer).ok() };
    let locals =
        Vec::from_iter(site.layout.team.ranks.iter().zip(site.peers.iter().flatten()).map(local));
    let own = site.peers.as_ref().and_then(|_| open_board(coll, &locals));
    let members = agree(site, messages, &locals, own.as_ref()).await;
    if let Some((region, _)) = own.filter(|_| !matches!(members, Ok(Some(_)))) {
        coll.runtime.node.arena().free(region.address(0));
    }
    Ok(members?.map(|members| Box::new(Team::new(coll, members, messages, mode))))
}

/// The outcome of a forming that the engine runs.
pub struct Background(Arc<Mutex<Option<Formed>>>);

impl Background {
    /// Starts to form the team of the channel that `messages` are from. That keeps the communicator alive until it has
    /// ended, so that no message is left for one that has gone. `retained` may hold that reference already.
    pub fn start(
        coll: &'static Coll,
        site: Arc<Site>,
        mut messages: Messages,
        mut retained: Retained,
    ) -> Self {
        let (outcome, members) = (Arc::new(Mutex::new(None)), site.clone());
        let uses_inner_pml = site.uses_inner_pml(messages.reporter.communicator);
        let (place, mode) = (outcome.clone(), std::mem::replace(&mut messages.mode, Mode::Resumed));
        retained.add_communicator(messages.reporter.communicator);
        let task = async move {
            let formed = form(coll, &site, &messages, mode).await;
            *lock(&place) = Some(formed);
            poll_fn(|_| if is_deputy() { Poll::Pending } else { Poll::Ready(()) }).await;
            retained.release();
        };
        let movers = if uses_inner_pml { Movers::Rank } else { Movers::Deputy };
        coll.engine.spawn(&coll.runtime, members, movers, task);
        Self(outcome)
    }

    pub fn is_ready(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub fn take(&self) -> Formed {
        lock(&self.0).take().expect("a team was taken before it had formed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_round_is_spared_only_if_every_member_has_mapped_every_board() {
        let of = |members: [(u32, u32); 2]| {
            are_boards_mapped(&members.map(|(segment, mapped)| MemberInfo {
                segment,
                mapped,
                ..MemberInfo::new_zeroed()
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
