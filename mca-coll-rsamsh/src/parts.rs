//! The data that a rank publishes in one collective, seen as parts: one part for all its readers, or one for each.

use opal::datatype::Packer;
use shm::{Sink, Source};

/// The source from which `Team::publish` takes the next piece of each part.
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

impl Parts for [Packer] {
    fn count(&self) -> usize {
        self.len()
    }

    fn remaining(&self, part: usize) -> usize {
        self[part].len()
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

/// A single part, of which only the piece for the current step is at hand.
pub struct Piece<'a> {
    pub bytes: Source<'a>,
    /// The number of bytes that later steps will carry.
    pub following: usize,
}

impl<'a> Piece<'a> {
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

/// A reduction's input for one step, cut into a slice of `size` bytes for each rank. The last slices may be short or
/// empty.
#[derive(Clone, Copy)]
pub struct Slices<'a> {
    pub bytes: Source<'a>,
    pub size: usize,
    pub ranks: usize,
    /// This rank. It reduces its own slice itself, so that slice is not among the parts.
    pub own: usize,
}

impl<'a> Slices<'a> {
    pub fn range(&self, rank: usize) -> std::ops::Range<usize> {
        (rank * self.size).min(self.bytes.len())..((rank + 1) * self.size).min(self.bytes.len())
    }

    fn part(&self, part: usize) -> Source<'a> {
        self.bytes.slice(self.range(part + usize::from(part >= self.own)))
    }
}

impl Parts for Slices<'_> {
    fn count(&self) -> usize {
        self.ranks - 1
    }

    fn remaining(&self, part: usize) -> usize {
        self.part(part).len()
    }

    fn address(&self, part: usize) -> u64 {
        self.part(part).as_ptr().expose_provenance() as u64
    }

    fn pack(&mut self, part: usize, mut sink: Sink<'_>) {
        sink.put(self.part(part));
    }

    fn pack_uncached(&mut self, part: usize, mut sink: Sink<'_>) {
        sink.put_uncached(self.part(part));
    }
}
