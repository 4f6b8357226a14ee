//! How the members of a communicator agree to make a window. If any lacks the memory, none does.

use std::ffi::c_int;

use opal::collectives::{Collectives, with_collectives};
use opal::communicator::{Communicator, Side};
use opal::process::{Name, Proc};
use runtime::{Agreement, Runtime};
use shm::{PeerId, Region, SegmentId, User};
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
pub struct WindowParams {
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
pub struct RankInfo {
    /// The address of its control block.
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
    fn allocate(
        runtime: &Runtime,
        ranks: usize,
        params: &WindowParams,
    ) -> Result<Self, shm::Error> {
        let allocate = |user, len, alignment| {
            runtime.node.arena().allocate(user, len, alignment).inspect(Region::clear)
        };
        let mut blocks = Self {
            control: allocate(User::Transport, Control::len(ranks), 1)?,
            allocated: None,
            shared: None,
            allows_gaps: params.allows_gap,
        };
        if params.flavor == Flavor::Allocate {
            blocks.allocated = Some(
                allocate(User::Program, params.size, params.alignment)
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

pub struct Agreed {
    pub flavor: Flavor,
    /// That of the communicator.
    pub context: u16,
    pub members: Vec<(Name, PeerId)>,
    pub infos: Vec<RankInfo>,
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

/// This is collective, for a communicator that has [`members`]. It fails with an error of MPI's.
pub fn agree(
    runtime: &Runtime,
    communicator: Communicator,
    params: &WindowParams,
) -> Result<Option<Agreed>, c_int> {
    let members = members(runtime, communicator).expect("the query has found them");
    let &WindowParams { flavor, size, unit, .. } = params;
    let agree = |collectives: Collectives<'_>| -> Result<_, c_int> {
        let agreement = Agreement { collectives, fallback: "leaves a window to another osc" };
        // A segment starts on a page, and on nothing larger.
        let blocks = (flavor != Flavor::Shared || params.alignment <= PAGE)
            .then(|| Blocks::allocate(runtime, members.len(), params));
        let Some(mut blocks) = blocks.and_then(|blocks| agreement.or_explain(blocks)) else {
            return agreement.exchange(None::<RankInfo>).map(|_| None);
        };
        let address = |block: &Region| block.address(0).expose_provenance() as u64;
        let base = match flavor {
            Flavor::Shared => {
                size.next_multiple_of(if params.allows_gap { PAGE } else { 1 }) as u64
            }
            _ => blocks.allocated.as_ref().map_or(params.base, address),
        };
        let own = RankInfo { control: address(&blocks.control), base, size, unit };
        let infos = agreement.exchange(Some(own)).and_then(|infos| match infos {
            Some(mut infos) if flavor == Flavor::Shared => {
                blocks.shared = share(runtime, agreement, members[0].1, &mut infos)?;
                Ok(blocks.shared.is_some().then_some(infos))
            }
            infos => Ok(infos),
        });
        if !matches!(infos, Ok(Some(_))) {
            blocks.free(runtime);
        }
        Ok(infos?.map(|infos| (infos, blocks)))
    };
    Ok(with_collectives(communicator, agree)?.map(|(infos, blocks)| Agreed {
        flavor,
        context: communicator.context(),
        members,
        infos,
        blocks,
    }))
}

/// Lays the parts out in one segment, which `first` makes and all map.
fn share(
    runtime: &Runtime,
    agreement: Agreement<'_>,
    first: PeerId,
    infos: &mut [RankInfo],
) -> Result<Option<Region>, c_int> {
    let len = infos.iter_mut().fold(0, |offset: u64, info| {
        offset.saturating_add(std::mem::replace(&mut info.base, offset))
    });
    let make =
        || agreement.or_explain(runtime.node.create_segment(User::Program, len.max(1) as usize));
    let segment = (first == PeerId::OWN).then(make);
    // Only the first member has a segment to name, so only it can fail here.
    let own =
        segment.as_ref().map_or(Some(SegmentId::new_zeroed()), |made| Some(made.as_ref()?.id()));
    let Some(ids) = agreement.exchange(own)? else { return Ok(None) };
    agreement.confirm(match &segment {
        Some(made) => made.as_ref().map(|segment| segment.region().clone()),
        None => agreement.or_explain(runtime.node.attach(User::Program, first, ids[0])),
    })
}
