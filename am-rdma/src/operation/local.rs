//! [`Input`] and [`Output`], the bytes at an operation's origin.

use std::ops::Range;
use std::sync::Arc;

use policy::tuning;
use shm::{Sink, Source};
use zerocopy::IntoBytes;

use crate::{Buffer, Datatype, Element};

/// Where an operation stores the bytes that come back: one [`Buffer`], or several that are filled in turn.
#[derive(Clone, Debug)]
pub struct Output(Buffers);

#[derive(Clone, Debug)]
enum Buffers {
    One(Buffer),
    /// Non-empty buffers, each with the offset in the whole output at which it starts.
    Several(Arc<[(usize, Buffer)]>),
}

impl Output {
    /// An output that fills `buffers` in turn. It can also be converted into an [`Input`].
    pub fn scattered(buffers: impl IntoIterator<Item = Buffer>) -> Self {
        let mut end = 0_usize;
        let placed = buffers.into_iter().filter(|buffer| !buffer.is_empty()).map(|buffer| {
            let start = end;
            end = end
                .checked_add(buffer.len())
                .expect("the total length of the scattered buffers overflows usize");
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

    /// Runs `with` on each buffer's share of `range`, in order, while that share is locked. `range` must lie inside.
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

/// The bytes that an operation sends.
///
/// An input made from a slice or an array is a copy. An input made from buffers is read while the operation runs, so a
/// triggered operation sends whatever the buffers hold when it starts.
#[derive(Clone, Debug)]
pub struct Input {
    bytes: Bytes,
    /// The type of the values that the input was copied from, which an atomic checks. It is `U8` for buffers.
    pub(crate) datatype: Datatype,
}

#[derive(Clone, Debug)]
enum Bytes {
    /// An inline copy, and its length in bytes.
    Short([u8; tuning::INLINE_INPUT_MAX], u8),
    /// A copy of more than [`tuning::INLINE_INPUT_MAX`] bytes.
    Long(Arc<[u8]>),
    /// The program's own buffers.
    Shared(Output),
}

impl Input {
    pub(crate) const NONE: Self =
        Self { bytes: Bytes::Short([0; tuning::INLINE_INPUT_MAX], 0), datatype: Datatype::U8 };

    /// An input that sends `buffers` one after another.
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

    /// The input's address, for a target to read by single copy. It stays valid while any clone lives. An input that is
    /// inline or in several buffers has none.
    pub(crate) fn address(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::Long(bytes) => Some(bytes.as_ptr() as u64),
            Bytes::Shared(Output(Buffers::One(buffer))) => Some(buffer.as_ptr() as u64),
            _ => None,
        }
    }

    /// Runs `with` on the bytes of `range`. If the input has several buffers, the bytes are first gathered in
    /// `scratch`.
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
        let (given, mut short) = (values.as_bytes(), [0; tuning::INLINE_INPUT_MAX]);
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
