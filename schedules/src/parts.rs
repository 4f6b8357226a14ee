//! The data that a rank publishes in one collective, seen as parts: one part for all its readers, or one for each.

use shm::{Sink, Source};

use crate::data::Pack;

/// The source from which a step takes the next piece of each part.
pub trait Parts {
    fn count(&self) -> usize;

    /// The number of bytes of `part` that have not been published yet.
    fn remaining(&self, part: usize) -> usize;

    /// The address of the remaining bytes of `part`, for zero-copy, or 0 if they are not contiguous.
    fn address(&self, part: usize) -> u64;

    /// Moves past `len` contiguous bytes of `part` that were published by address. Sources that last for only one step
    /// need not move.
    fn skip(&mut self, _part: usize, _len: usize) {}

    /// Fills `sink` with the next bytes of `part`.
    fn pack(&mut self, part: usize, sink: Sink<'_>);

    /// Fills `sink` like [`Self::pack`], but with stores that bypass the caches, for a distant reader.
    fn pack_uncached(&mut self, part: usize, sink: Sink<'_>);
}

impl<P: Pack> Parts for [P] {
    fn count(&self) -> usize {
        self.len()
    }

    fn remaining(&self, part: usize) -> usize {
        self[part].remaining()
    }

    fn address(&self, part: usize) -> u64 {
        self[part].in_place().map_or(0, |bytes| bytes.as_ptr().expose_provenance() as u64)
    }

    fn skip(&mut self, part: usize, len: usize) {
        self[part].take_in_place(len);
    }

    #[inline(always)]
    fn pack(&mut self, part: usize, sink: Sink<'_>) {
        self[part].pack(sink);
    }

    fn pack_uncached(&mut self, part: usize, mut sink: Sink<'_>) {
        match self[part].take_in_place(sink.len()) {
            Some(bytes) => sink.put_uncached(bytes),
            None => sink.fill_uncached(|sink| self[part].pack(sink)),
        }
    }
}

/// What one step holds of a part.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub bytes: Source<'a>,
    /// The number of bytes that later steps will carry.
    pub following: usize,
}

impl Piece<'_> {
    /// Whether the step has none of the bytes that it counts, since those will come as a message.
    pub fn is_announcement(self) -> bool {
        self.following > 0 && self.bytes.is_empty()
    }
}

impl<'a> Piece<'a> {
    pub const EMPTY: Self = Self { bytes: Source::EMPTY, following: 0 };

    pub fn last(bytes: Source<'a>) -> Self {
        Self { bytes, following: 0 }
    }
}

impl Parts for Piece<'_> {
    fn count(&self) -> usize {
        1
    }

    fn remaining(&self, _: usize) -> usize {
        self.bytes.len() + self.following
    }

    fn address(&self, _: usize) -> u64 {
        self.bytes.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    fn pack(&mut self, _: usize, mut sink: Sink<'_>) {
        sink.put(self.bytes);
    }

    fn pack_uncached(&mut self, _: usize, mut sink: Sink<'_>) {
        sink.put_uncached(self.bytes);
    }
}
