//! What a rank has to publish in one collective: one part for all its readers, or one for each.

use opal::datatype::Packer;
use shm::{Sink, Source};

pub trait Parts {
    fn count(&self) -> usize;

    /// The bytes of a part that have yet to go.
    fn left(&self, part: usize) -> usize;

    /// Where those are, or 0 if that is not in one piece.
    fn address(&self, part: usize) -> u64;

    /// Moves past the next `len` of them, which are in one piece.
    fn skip(&mut self, _part: usize, _len: usize) {}

    /// Fills `sink` with the next.
    fn pack(&mut self, part: usize, sink: Sink<'_>);

    /// The same, past the caches.
    fn pack_uncached(&mut self, part: usize, sink: Sink<'_>);
}

impl Parts for [Packer] {
    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn left(&self, part: usize) -> usize {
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

/// The piece of one step, and how many bytes follow in later ones.
pub struct Piece<'a>(pub Source<'a>, pub usize);

impl Parts for Piece<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn left(&self, _: usize) -> usize {
        self.0.len() + self.1
    }

    fn address(&self, _: usize) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    fn pack(&mut self, _: usize, mut sink: Sink<'_>) {
        sink.put(self.0);
    }

    fn pack_uncached(&mut self, _: usize, mut sink: Sink<'_>) {
        sink.put_uncached(self.0);
    }
}

/// The bytes of one step, cut into a slice for each rank. The last may be short, or empty.
#[derive(Clone, Copy)]
pub struct Slices<'a> {
    pub bytes: Source<'a>,
    pub size: usize,
    pub ranks: usize,
    /// The rank whose slice is no part.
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

    fn left(&self, part: usize) -> usize {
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
