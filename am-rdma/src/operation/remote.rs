//! [`Remote`], which names the bytes at an operation's target.

use std::sync::Arc;

use engine::{Extent, Key, Location};
use shm::{Layout, Run};

use crate::{Datatype, Error};

/// Bytes in one region of a peer. Addresses are offsets in the region, unless it was registered with
/// [`Access::by_virtual_address`](crate::Access::by_virtual_address).
#[derive(Clone, Debug)]
pub struct Remote {
    /// The region's key, and the lowest address of any piece.
    start: Location,
    /// The pieces of a scattered or strided remote, or `None` for a contiguous one.
    pieces: Option<Arc<Pieces>>,
}

#[derive(Debug)]
struct Pieces {
    /// Where the pieces lie, as offsets from the lowest address.
    layout: Layout,
    /// The OR of all pieces' lengths. It is a multiple of a power of two exactly if each length is.
    lengths: usize,
    /// The OR of all pieces' distances from the first, which tests their alignment in the same way.
    distances: usize,
}

impl Remote {
    pub(crate) const NONE: Self = Self::new(Key::from_bits(0), 0);

    /// Contiguous bytes from `address` on, in the region with `key`. The operation gives their number.
    #[inline]
    pub const fn new(key: Key, address: u64) -> Self {
        Self { start: Location { key, address }, pieces: None }
    }

    /// Several pieces, each an address and a length in bytes, which the operation uses in turn. If any piece is out of
    /// bounds, none is touched.
    ///
    /// # Errors
    /// [`Error::Bounds`] if an address or the total length overflows.
    pub fn scattered(
        key: Key,
        pieces: impl IntoIterator<Item = (u64, usize)>,
    ) -> Result<Self, Error> {
        let run = |(address, size)| Run { start: address as usize, size, stride: 0, count: 1 };
        Self::of_runs(key, &Vec::from_iter(pieces.into_iter().map(run)))
    }

    /// `count` blocks of `size` bytes, each starting `stride` bytes after the start of the one before, such as a tile
    /// of a matrix. Unlike [`Self::scattered`], it takes the same memory and time to describe for any count.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the blocks overlap, and [`Error::Bounds`] if an address overflows.
    pub fn strided(
        key: Key,
        address: u64,
        size: usize,
        stride: usize,
        count: usize,
    ) -> Result<Self, Error> {
        if count > 1 && stride < size {
            return Err(Error::Invalid(format!(
                "blocks of {size} bytes need a stride of at least that, not {stride}"
            )));
        }
        let stride = isize::try_from(stride).map_err(|_| Error::Bounds)?;
        Self::of_runs(key, &[Run { start: address as usize, size, stride, count }])
    }

    fn of_runs(key: Key, runs: &[Run]) -> Result<Self, Error> {
        let lowest = runs.iter().map(|run| run.start).min().unwrap_or(0);
        let (mut pieces, mut first) =
            (Pieces { layout: Layout::default(), lengths: 0, distances: 0 }, None);
        for run in runs.iter().filter(|run| run.count > 0) {
            run.span()
                .and_then(|_| pieces.layout.push(run.counted_from(lowest)))
                .ok_or(Error::Bounds)?;
            if run.size > 0 {
                pieces.lengths |= run.size;
                pieces.distances |= run.start.abs_diff(*first.get_or_insert(run.start));
                pieces.distances |= if run.count > 1 { run.stride as usize } else { 0 };
            }
        }
        Ok(Self { start: Location { key, address: lowest as u64 }, pieces: Some(Arc::new(pieces)) })
    }

    /// Where the pieces lie, or `None` if the bytes are contiguous.
    #[inline]
    pub(crate) fn layout(&self) -> Option<&Layout> {
        self.pieces.as_ref().map(|pieces| &pieces.layout)
    }

    #[inline]
    pub(crate) fn extent(&self, len: usize) -> Extent {
        Extent { start: self.start, len: self.layout().map_or(len, Layout::end) }
    }

    /// Checks that each piece holds whole elements, and that all pieces are aligned if the first is. The target checks
    /// the actual addresses.
    pub(crate) fn check_elements(&self, datatype: Datatype) -> Result<(), Error> {
        match self.pieces.as_deref() {
            Some(pieces) if !pieces.lengths.is_multiple_of(datatype.size()) => Err(Error::Invalid(
                format!("each remote piece must hold whole {datatype:?} elements"),
            )),
            Some(pieces) if !pieces.distances.is_multiple_of(datatype.alignment()) => {
                Err(Error::Misaligned)
            }
            _ => Ok(()),
        }
    }
}
