//! How the members of a communicator agree to make a window. If any lacks the memory, none does.

use std::ffi::c_int;

use config::Diagnosis;
use opal::collectives::allgather;
use opal::communicator::{Communicator, Side};
use opal::output::{diagnose, explain};
use opal::process::{Name, Proc};
use runtime::Runtime;
use shm::{PeerId, Region, User};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::control::Control;

const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// What one member asks for.
pub struct Wish {
    pub flavor: Flavor,
    /// That of a created window.
    pub base: u64,
    pub size: usize,
    pub unit: isize,
    /// At least, for memory that the window brings.
    pub alignment: usize,
    /// In a shared window, the next member's part need not follow at once.
    pub allows_gap: bool,
}

/// What each member tells the others. The addresses are its own.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Card {
    /// That of its control block, or 0 if it cannot take part.
    pub control: u64,
    /// In a shared window, its offset; and until that is known, how much room it takes.
    pub base: u64,
    pub size: usize,
    pub unit: isize,
}

/// What a rank holds for a window. All starts as zeros, as in the stock components.
pub struct Blocks {
    pub control: Region,
    /// Its own part of an allocated window, which is in its arena too.
    pub allocated: Option<Region>,
    /// All of a shared window. That is a segment of its own, which a forked child shares.
    pub shared: Option<Region>,
    /// The parts of that need not follow each other.
    pub allows_gaps: bool,
}

impl Blocks {
    fn allocate(runtime: &Runtime, ranks: usize, wish: &Wish) -> Result<Self, shm::Error> {
        let allocate = |user, len, alignment| {
            runtime.node.arena().allocate(user, len, alignment).inspect(Region::clear)
        };
        let mut blocks = Self {
            control: allocate(User::Transport, Control::len(ranks), 1)?,
            allocated: None,
            shared: None,
            allows_gaps: wish.allows_gap,
        };
        if wish.flavor == Flavor::Allocate {
            blocks.allocated = Some(
                allocate(User::Program, wish.size, wish.alignment)
                    .inspect_err(|_| blocks.free(runtime))?,
            );
        }
        Ok(blocks)
    }

    pub fn free(&self, runtime: &Runtime) {
        self.allocated
            .iter()
            .chain([&self.control])
            .for_each(|block| runtime.node.arena().free(block.address(0)));
    }
}

pub struct Agreement {
    pub flavor: Flavor,
    /// That of the communicator.
    pub context: u16,
    pub members: Vec<(Name, PeerId)>,
    pub cards: Vec<Card>,
    pub blocks: Blocks,
}

/// The members, if they all share memory and have this osc. Then each of them finds that, and else none does.
pub fn members(runtime: &Runtime, communicator: Communicator) -> Option<Vec<(Name, PeerId)>> {
    communicator
        .members(Side::Local)
        .map(|name| {
            let peer = runtime.neighbour(Proc::named(name)?)?;
            (peer.facts.has_windows != 0).then_some((name, peer.id))
        })
        .collect()
}

fn or_explain<T>(outcome: Result<T, shm::Error>) -> Option<T> {
    outcome
        .inspect_err(|why| {
            explain(format_args!(
                "leaves a window to another osc: {}",
                diagnose(&Diagnosis::from(why))
            ))
        })
        .ok()
}

/// This is collective, for a communicator that has [`members`]. It fails with an error of MPI's.
pub fn agree(
    runtime: &Runtime,
    communicator: Communicator,
    wish: &Wish,
) -> Result<Option<Agreement>, c_int> {
    let members = members(runtime, communicator).expect("the query has found them");
    let &Wish { flavor, size, unit, .. } = wish;
    // A segment starts on a page, and on nothing larger.
    let blocks = (flavor != Flavor::Shared || wish.alignment <= PAGE)
        .then(|| Blocks::allocate(runtime, members.len(), wish));
    let Some(mut blocks) = blocks.and_then(or_explain) else {
        return allgather(communicator, &Card::new_zeroed()).map(|_| None);
    };
    let address = |block: &Region| block.address(0).expose_provenance() as u64;
    let base = match flavor {
        Flavor::Shared => size.next_multiple_of(if wish.allows_gap { PAGE } else { 1 }) as u64,
        _ => blocks.allocated.as_ref().map_or(wish.base, address),
    };
    let cards =
        allgather(communicator, &Card { control: address(&blocks.control), base, size, unit })
            .and_then(|mut cards| {
                let mut is_agreed = cards.iter().all(|card| card.control != 0);
                if is_agreed && flavor == Flavor::Shared {
                    blocks.shared = share(runtime, communicator, members[0].1, &mut cards)?;
                    is_agreed = blocks.shared.is_some();
                }
                Ok(is_agreed.then_some(cards))
            });
    if !matches!(cards, Ok(Some(_))) {
        blocks.free(runtime);
    }
    Ok(cards?.map(|cards| Agreement {
        flavor,
        context: communicator.context(),
        members,
        cards,
        blocks,
    }))
}

/// Lays the parts out in one segment, which `first` makes and all map.
fn share(
    runtime: &Runtime,
    communicator: Communicator,
    first: PeerId,
    cards: &mut [Card],
) -> Result<Option<Region>, c_int> {
    let len = cards.iter_mut().fold(0, |offset: u64, card| {
        offset.saturating_add(std::mem::replace(&mut card.base, offset))
    });
    let make = || or_explain(runtime.node.create_segment(User::Program, len.max(1) as usize));
    let segment = (first == PeerId::OWN).then(make).flatten();
    let own = segment.as_ref().map(|segment| Offer { id: segment.id(), is_made: 1 });
    let offer = allgather(communicator, &own.unwrap_or_else(Offer::new_zeroed))?[0];
    let attach = || or_explain(runtime.node.attach(User::Program, first, offer.id));
    let region = segment
        .as_ref()
        .map(|segment| segment.region().clone())
        .or_else(|| (offer.is_made != 0).then(attach)?);
    let votes = allgather(communicator, &u8::from(region.is_some()))?;
    Ok(region.filter(|_| !votes.contains(&0)))
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Offer {
    id: shm::SegmentId,
    is_made: u64,
}
