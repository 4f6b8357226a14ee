//! The bytes at an operation's target.

use std::ops::Range;
use std::sync::Arc;

use crate::{Datatype, Error, Key};
use engine::{Extent, Location};

/// Bytes in one region of a peer. An address is an offset, or a virtual address, as the region has it.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The lowest address.
    start: Location,
    pieces: Option<Arc<Pieces>>,
}

#[derive(Debug)]
struct Pieces {
    /// Where each lies from the lowest address on, and how many bytes come before it.
    list: Vec<(usize, Range<usize>)>,
    total: usize,
    /// From the lowest address to the highest.
    span: usize,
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
        let given: Vec<_> = pieces.into_iter().collect();
        let address = given.iter().map(|(address, _)| *address).min().unwrap_or(0);
        let mut pieces = Pieces { list: Vec::new(), total: 0, span: 0 };
        for (start, len) in given {
            let end = start.checked_add(len as u64).ok_or(Error::Bounds)?;
            let range = (start - address) as usize..(end - address) as usize;
            pieces.span = pieces.span.max(range.end);
            pieces.list.extend((len > 0).then_some((pieces.total, range)));
            pieces.total = pieces.total.checked_add(len).ok_or(Error::Bounds)?;
        }
        Ok(Self { start: Location { key, address }, pieces: Some(Arc::new(pieces)) })
    }

    /// The length of all pieces together, if it has pieces.
    #[inline]
    pub(crate) fn total(&self) -> Option<usize> {
        self.pieces.as_ref().map(|pieces| pieces.total)
    }

    #[inline]
    pub(crate) fn extent(&self, len: usize) -> Extent {
        Extent { start: self.start, len: self.pieces.as_ref().map_or(len, |pieces| pieces.span) }
    }

    /// See [`Task::run`](engine::Task::run).
    #[inline]
    pub(crate) fn run(&self, offset: usize, len: usize) -> Range<usize> {
        let Some(Pieces { list, .. }) = self.pieces.as_deref() else { return offset..len };
        let begun = &list[..list.partition_point(|(before, _)| *before <= offset)];
        begun.last().map_or(0..0, |(before, piece)| piece.start + (offset - before)..piece.end)
    }

    /// Checks that the pieces are whole elements, and are all aligned if the first is.
    pub(crate) fn check_elements(&self, datatype: Datatype) -> Result<(), Error> {
        let Some(Pieces { list, .. }) = self.pieces.as_deref() else { return Ok(()) };
        list.iter().try_for_each(|(_, piece)| {
            if !piece.len().is_multiple_of(datatype.size()) {
                Err(Error::Invalid(format!(
                    "each remote piece must hold whole {datatype:?} elements"
                )))
            } else if !piece.start.abs_diff(list[0].1.start).is_multiple_of(datatype.alignment()) {
                Err(Error::Misaligned)
            } else {
                Ok(())
            }
        })
    }
}
