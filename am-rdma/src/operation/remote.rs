//! The bytes at an operation's target.

use std::sync::Arc;

use crate::{Datatype, Error, Key};
use engine::{Extent, Location};
use shm::{Layout, Run};

/// Bytes in one region of a peer. An address is an offset, or a virtual address, as the region has it.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The lowest address.
    start: Location,
    pieces: Option<Arc<Pieces>>,
}

#[derive(Debug)]
struct Pieces {
    /// Where they lie from the lowest address on.
    layout: Layout,
    /// The bits that are set in any of their lengths, and in the distance of any from the first.
    lengths: usize,
    distances: usize,
}

impl Remote {
    pub(crate) const NONE: Self = Self::new(Key::from_bits(0), 0);

    /// As many bytes from `address` on as the operation has.
    #[inline]
    pub const fn new(key: Key, address: u64) -> Self {
        Self { start: Location { key, address }, pieces: None }
    }

    /// Several pieces, each an address and a length in bytes, that are used in turn. If any is out of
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

    /// `count` blocks of `size` bytes, each starting `stride` bytes after the last, such as a tile of a matrix. It
    /// is like [`Self::scattered`], but takes the same memory and time to describe for any count.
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

    /// Where its pieces lie, if it has pieces.
    #[inline]
    pub(crate) fn layout(&self) -> Option<&Layout> {
        self.pieces.as_ref().map(|pieces| &pieces.layout)
    }

    #[inline]
    pub(crate) fn extent(&self, len: usize) -> Extent {
        Extent { start: self.start, len: self.layout().map_or(len, Layout::end) }
    }

    /// Checks that the pieces are whole elements, and are all aligned if the first is. Sizes are powers of two.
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
