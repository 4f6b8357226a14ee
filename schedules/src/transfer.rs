//! The blocks that a rank moves in a gather, a scatter, an all-to-all or a neighbourhood collective.

use shm::{Sink, Source};

use crate::data::{Block, Pack, Unpack};

/// Who gets the blocks that a rank sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// There is at most one block, for this rank, or with `None` for all others.
    Gather(Option<usize>),
    /// There is a block for each other rank, in their order, or none at all.
    Personal,
    /// Like `Personal`, and each incoming block overwrites the outgoing one.
    InPlace,
    /// There is a block for each edge of a graph. Those of one pair of ranks are matched in their order.
    Neighbours,
}

impl Pattern {
    /// Whether a rank that has announced a block of `len` bytes copies its own only after the messages.
    pub fn defers_own(self, len: usize) -> bool {
        self == Self::Gather(None) && policy::copies_own_block_last(len)
    }
}

/// The blocks that one rank sends and receives. It can be filled again for another call, which then allocates nothing.
pub struct Transfer<B: Block> {
    pub pattern: Pattern,
    /// The blocks to send, each with its receiver unless the pattern is a gather.
    pub sends: Vec<(usize, B)>,
    /// The ranks to receive from, each with the place for its block.
    pub receives: Vec<(usize, B)>,
    /// The source and the destination of the block that this rank sends to itself.
    pub own: Option<(B, B)>,
    pub(crate) cursors: Cursors<B::Packer, B::Unpacker>,
}

impl<B: Block> Default for Transfer<B> {
    fn default() -> Self {
        let (sends, receives, outgoing, incoming, announcers) = Default::default();
        let cursors = Cursors { outgoing, incoming, announcers };
        Self { pattern: Pattern::Personal, sends, receives, own: None, cursors }
    }
}

impl<B: Block> Transfer<B> {
    /// Empties the transfer for a call with `pattern`.
    #[inline(always)]
    pub fn reset(&mut self, pattern: Pattern) {
        (self.pattern, self.own) = (pattern, None);
        self.sends.clear();
        self.receives.clear();
    }
}

/// How far each block of a transfer has got.
pub struct Cursors<P, U> {
    pub outgoing: Vec<P>,
    /// The members that still have bytes for this one, each with the rest of its block.
    pub incoming: Vec<(usize, U)>,
    /// The members, perhaps this one among them, whose steps have only announced their blocks.
    pub announcers: Vec<usize>,
}

/// What is left to copy of the block that a rank sends to itself.
pub enum OwnCopy<B: Block> {
    /// The source and the destination, of which nothing has been copied, or `None` if there is nothing to copy.
    Whole(Option<(B, B)>),
    IntoBytes(B::Packer, Sink<'static>),
    FromBytes(Source<'static>, B::Unpacker),
}

impl<B: Block> OwnCopy<B> {
    /// Copies the next `most` bytes, or all that remain. A block with gaps at both ends is copied whole.
    #[inline(always)]
    pub fn advance(&mut self, most: usize) {
        match *self {
            Self::Whole(None) => {}
            Self::Whole(Some((data, destination))) if data.packed_len() <= most => {
                destination.copy_from(data);
                *self = Self::Whole(None);
            }
            _ => self.advance_in_part(most),
        }
    }

    #[inline(never)]
    fn advance_in_part(&mut self, most: usize) {
        if let Self::Whole(Some((data, destination))) = *self {
            *self = match (data.source(), destination.sink()) {
                (_, Some(sink)) => Self::IntoBytes(data.packer(), sink),
                (Some(source), None) => Self::FromBytes(source, destination.unpacker()),
                (None, None) => {
                    destination.copy_from(data);
                    Self::Whole(None)
                }
            };
        }
        match self {
            Self::Whole(_) => {}
            Self::IntoBytes(from, to) => {
                from.pack(to.skip(most.min(to.len()).min(from.remaining())))
            }
            Self::FromBytes(from, to) => to.unpack(from.skip(most.min(from.len()))),
        }
    }
}
