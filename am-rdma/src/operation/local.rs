//! The bytes at an operation's origin.

use std::ops::Range;
use std::sync::Arc;

use shm::{Sink, Source};
use zerocopy::IntoBytes;

use crate::{Buffer, Datatype, Element};

/// Copies up to this length need no allocation.
const SHORT: usize = 32;

/// Where an operation stores what comes back: a [`Buffer`], or several that are filled in turn.
#[derive(Clone, Debug)]
pub struct Output(Buffers);

#[derive(Clone, Debug)]
enum Buffers {
    One(Buffer),
    /// Each with the offset at which it starts.
    Several(Arc<[(usize, Buffer)]>),
}

impl Output {
    /// Several buffers as one. They can also be an [`Input`].
    pub fn scattered(buffers: impl IntoIterator<Item = Buffer>) -> Self {
        let mut end = 0_usize;
        let placed = buffers.into_iter().filter(|buffer| !buffer.is_empty()).map(|buffer| {
            let start = end;
            end = end.checked_add(buffer.len()).expect("the buffers fit an address space");
            (start, buffer)
        });
        Self(Buffers::Several(placed.collect()))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Buffers::One(buffer) => buffer.len(),
            Buffers::Several(all) => all.last().map_or(0, |(start, last)| start + last.len()),
        }
    }

    /// Runs `with` on each piece of `range`, which must lie inside.
    #[inline]
    pub(crate) fn for_pieces(&self, range: Range<usize>, mut with: impl FnMut(Sink<'_>)) {
        let all = match &self.0 {
            Buffers::One(buffer) => return buffer.with_sink(range, with),
            Buffers::Several(all) => all,
        };
        let first = all.partition_point(|(start, buffer)| start + buffer.len() <= range.start);
        for (start, buffer) in all[first..].iter().take_while(|(start, _)| *start < range.end) {
            let piece = range.start.saturating_sub(*start)..buffer.len().min(range.end - start);
            buffer.with_sink(piece, &mut with);
        }
    }
}

impl From<Buffer> for Output {
    #[inline]
    fn from(buffer: Buffer) -> Self {
        Self(Buffers::One(buffer))
    }
}

impl From<&Buffer> for Output {
    #[inline]
    fn from(buffer: &Buffer) -> Self {
        buffer.clone().into()
    }
}

/// What an operation sends.
///
/// Made from a slice or an array, it is a copy. Made from buffers, it is read while the operation
/// runs, so a triggered operation sends what they hold by then.
#[derive(Clone, Debug)]
pub struct Input {
    bytes: Bytes,
    /// The type of the values that it was copied from.
    pub(crate) datatype: Datatype,
}

#[derive(Clone, Debug)]
enum Bytes {
    Short([u8; SHORT], u8),
    Long(Arc<[u8]>),
    Shared(Output),
}

impl Input {
    pub(crate) const NONE: Self =
        Self { bytes: Bytes::Short([0; SHORT], 0), datatype: Datatype::U8 };

    /// Several buffers as one.
    pub fn scattered(buffers: impl IntoIterator<Item = Buffer>) -> Self {
        Output::scattered(buffers).into()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.bytes {
            Bytes::Short(_, len) => usize::from(*len),
            Bytes::Long(bytes) => bytes.len(),
            Bytes::Shared(buffers) => buffers.len(),
        }
    }

    /// Where it lies for as long as any clone lives, if it is in one piece.
    pub(crate) fn address(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::Long(bytes) => Some(bytes.as_ptr() as u64),
            Bytes::Shared(Output(Buffers::One(buffer))) => Some(buffer.as_ptr() as u64),
            _ => None,
        }
    }

    /// Runs `with` on `range`, which is gathered in `scratch` if need be.
    #[inline]
    pub(crate) fn with<T>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> T {
        match &self.bytes {
            Bytes::Short(bytes, _) => with(bytes[range].into()),
            Bytes::Long(bytes) => with(bytes[range].into()),
            Bytes::Shared(Output(Buffers::One(buffer))) => {
                buffer.with_sink(range, |sink| with(sink.as_source()))
            }
            Bytes::Shared(_) => {
                scratch.clear();
                self.append(range, scratch);
                with(scratch.as_slice().into())
            }
        }
    }

    pub(crate) fn append(&self, range: Range<usize>, to: &mut Vec<u8>) {
        match &self.bytes {
            Bytes::Short(bytes, _) => to.extend_from_slice(&bytes[range]),
            Bytes::Long(bytes) => to.extend_from_slice(&bytes[range]),
            Bytes::Shared(all) => all.for_pieces(range, |piece| piece.as_source().append_to(to)),
        }
    }
}

impl<T: Element> From<&[T]> for Input {
    #[inline]
    fn from(values: &[T]) -> Self {
        let (given, mut short) = (values.as_bytes(), [0; SHORT]);
        let bytes = match short.get_mut(..given.len()) {
            Some(front) => {
                front.copy_from_slice(given);
                Bytes::Short(short, given.len() as u8)
            }
            None => Bytes::Long(given.into()),
        };
        Self { bytes, datatype: T::DATATYPE }
    }
}

impl<T: Element, const N: usize> From<[T; N]> for Input {
    #[inline]
    fn from(values: [T; N]) -> Self {
        values.as_slice().into()
    }
}

impl<T: Element, const N: usize> From<&[T; N]> for Input {
    #[inline]
    fn from(values: &[T; N]) -> Self {
        values.as_slice().into()
    }
}

impl From<Output> for Input {
    #[inline]
    fn from(buffers: Output) -> Self {
        Self { bytes: Bytes::Shared(buffers), ..Self::NONE }
    }
}

impl From<Buffer> for Input {
    #[inline]
    fn from(buffer: Buffer) -> Self {
        Output::from(buffer).into()
    }
}

impl From<&Buffer> for Input {
    #[inline]
    fn from(buffer: &Buffer) -> Self {
        Output::from(buffer).into()
    }
}
