//! How the ranks of a communicator allocate a window's memory and exchange its addresses. If any rank lacks the memory,
//! all leave the window to another osc.

use std::ffi::c_int;

use opal::collectives::{Collectives, with_collectives};
use opal::communicator::{Communicator, Side};
use opal::process::{Name, Proc};
use runtime::{Agreement, Runtime};
use shm::{PeerId, Region, SegmentId, User};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::control::Control;

const PAGE: usize = 4096;

/// Which call made the window: `MPI_Win_create`, `_allocate`, `_allocate_shared` or `_create_dynamic`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// This rank's arguments to the call that makes the window.
pub struct WindowParams {
    pub flavor: Flavor,
    /// The address of the program's memory for `MPI_Win_create`, and else 0.
    pub base: u64,
    pub size: usize,
    /// The displacement unit in bytes.
    pub unit: isize,
    /// The least alignment, in bytes, of memory that rsamsh allocates for the window.
    pub alignment: usize,
    /// The info has `alloc_shared_noncontig`, so in a shared window the next rank's part may start on a page of its
    /// own.
    pub allows_gap: bool,
}

/// What each rank tells the others when the window is made. The addresses are in that rank's own address space.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct RankInfo {
    /// The address of the rank's control block.
    pub control: u64,
    /// The address of the rank's window memory. In a shared window this is first the padded size of the rank's part,
    /// which `share` then replaces by the part's offset in the segment.
    pub base: u64,
    pub size: usize,
    pub unit: isize,
}

/// The shared memory that a rank holds for one window. All of it starts as zeros, as in Open MPI's own components.
pub struct Allocations {
    pub control: Region,
    /// This rank's memory for `MPI_Win_allocate`. It comes from the arena, so that origins can map it.
    pub allocated: Option<Region>,
    /// All ranks' memory for `MPI_Win_allocate_shared`. It is a segment outside the arena, so a forked child shares it
    /// instead of getting a copy.
    pub shared: Option<Region>,
    /// The ranks' parts of `shared` need not be contiguous.
    pub allows_gaps: bool,
}

impl Allocations {
    fn allocate(
        runtime: &Runtime,
        ranks: usize,
        params: &WindowParams,
    ) -> Result<Self, shm::Error> {
        let allocate = |user, len, alignment| {
            runtime.node.arena().allocate(user, len, alignment).inspect(Region::clear)
        };
        let mut allocations = Self {
            control: allocate(User::Transport, Control::len(ranks), 1)?,
            allocated: None,
            shared: None,
            allows_gaps: params.allows_gap,
        };
        if params.flavor == Flavor::Allocate {
            allocations.allocated = Some(
                allocate(User::Program, params.size, params.alignment)
                    .inspect_err(|_| allocations.free(runtime))?,
            );
        }
        Ok(allocations)
    }

    /// Returns the blocks to the arena. `shared` is unmapped when it is dropped.
    pub fn free(&self, runtime: &Runtime) {
        self.allocated
            .iter()
            .chain([&self.control])
            .for_each(|block| runtime.node.arena().free(block.address(0)));
    }
}

/// All that is needed to build a `Window`, once every rank has agreed to make it.
pub struct Agreed {
    pub flavor: Flavor,
    pub members: Vec<(Name, PeerId)>,
    pub infos: Vec<RankInfo>,
    pub allocations: Allocations,
}

/// The name and peer ID of each rank, if all ranks share memory and have rsamsh's osc. Every rank gets the same answer,
/// without a message.
pub fn members(runtime: &Runtime, communicator: Communicator) -> Option<Vec<(Name, PeerId)>> {
    communicator
        .members(Side::Local)
        .map(|name| {
            let peer = runtime.neighbour(Proc::named(name)?)?;
            (peer.facts.has_windows != 0).then_some((name, peer.id))
        })
        .collect()
}

/// Allocates this rank's memory and exchanges the addresses. All ranks must call this together, on a communicator for
/// which [`members`] succeeds. They all get `None` if any of them lacks the memory. The error is an MPI error code.
pub fn agree(
    runtime: &Runtime,
    communicator: Communicator,
    params: &WindowParams,
) -> Result<Option<Agreed>, c_int> {
    let members = members(runtime, communicator)
        .expect("rsamsh's osc was selected for a window with a rank that it cannot view");
    let &WindowParams { flavor, size, unit, .. } = params;
    let agree = |collectives: Collectives<'_>| -> Result<_, c_int> {
        let agreement = Agreement { collectives, fallback: "leaves a window to another osc" };
        // A shared window's segment is aligned only to a page, so a request for more is left to another osc.
        let allocations = (flavor != Flavor::Shared || params.alignment <= PAGE)
            .then(|| Allocations::allocate(runtime, members.len(), params));
        let Some(mut allocations) =
            allocations.and_then(|allocations| agreement.or_explain(allocations))
        else {
            return agreement.exchange(None::<RankInfo>).map(|_| None);
        };
        let address = |block: &Region| block.address(0).expose_provenance() as u64;
        let base = match flavor {
            Flavor::Shared => {
                size.next_multiple_of(if params.allows_gap { PAGE } else { 1 }) as u64
            }
            _ => allocations.allocated.as_ref().map_or(params.base, address),
        };
        let own = RankInfo { control: address(&allocations.control), base, size, unit };
        let infos = agreement.exchange(Some(own)).and_then(|infos| match infos {
            Some(mut infos) if flavor == Flavor::Shared => {
                allocations.shared = share(runtime, agreement, members[0].1, &mut infos)?;
                Ok(allocations.shared.is_some().then_some(infos))
            }
            infos => Ok(infos),
        });
        if !matches!(infos, Ok(Some(_))) {
            allocations.free(runtime);
        }
        Ok(infos?.map(|infos| (infos, allocations)))
    };
    Ok(with_collectives(communicator, agree)?.map(|(infos, allocations)| Agreed {
        flavor,
        members,
        infos,
        allocations,
    }))
}

/// Lays out the parts of a shared window in one segment, which the peer `first` creates and all ranks map. It turns
/// each `base` in `infos` from a size into an offset.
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
    // Only the first rank has a segment ID to give. The others send zeros, which still say that they are ready.
    let own =
        segment.as_ref().map_or(Some(SegmentId::new_zeroed()), |made| Some(made.as_ref()?.id()));
    let Some(ids) = agreement.exchange(own)? else { return Ok(None) };
    agreement.confirm(match &segment {
        Some(made) => made.as_ref().map(|segment| segment.region().clone()),
        None => agreement.or_explain(runtime.node.attach(User::Program, first, ids[0])),
    })
}
