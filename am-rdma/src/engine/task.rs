//! What an origin works on: an operation and its local bytes, however its caller keeps them.

use std::ops::Range;

use shm::{Exposed, Refused, Sink, Source};

use super::{Action, Extent, Shortcut, Word};

/// What an operation does.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Writes its input.
    Put,
    /// Fills its output.
    Get,
    /// Applies an atomic to one word. The output takes what it fetches.
    Word(Word),
    /// Applies an atomic to any number of elements. Likewise.
    Vector(Action),
    /// Hands its input, which fits one message, to the handler with this number.
    Call(u64),
}

/// An operation. Offsets count its bytes in order, as if they were all in one piece.
pub trait Task {
    /// What is left of it once it has completed.
    type Done;

    /// Whether the origin may copy to and from the target's memory, which no check then guards.
    const COPIES: bool = false;

    /// What it does.
    fn kind(&self) -> Kind;

    /// How many bytes it works on.
    fn bytes(&self) -> usize;

    /// Where at the target.
    fn whole(&self) -> Extent;

    /// Whether one request can say it all: it covers all of [`Self::whole`] in order, has no
    /// [`Self::data`], and is no [`Kind::Vector`].
    #[inline(always)]
    fn is_plain(&self) -> bool {
        true
    }

    /// Where in [`Self::whole`] the bytes from `offset` on lie, as far as they are in one piece.
    #[inline(always)]
    fn run(&self, offset: usize) -> Range<usize> {
        offset..self.bytes()
    }

    /// What to tell the target once it has taken effect.
    #[inline(always)]
    fn data(&self) -> Option<u64> {
        None
    }

    /// Whether it is to come out of [`Origin::take_sent`](super::Origin::take_sent).
    #[inline(always)]
    fn awaits_sending(&self) -> bool {
        false
    }

    /// Runs `with` on what a request for `range` carries, which may be gathered in `scratch`.
    fn input<T>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> T;

    /// Stores `bytes` at `offset` of the output by means of `put`, if they fit there.
    fn output(
        &mut self,
        offset: usize,
        bytes: Source<'_>,
        put: impl Fn(Sink<'_>, Source<'_>),
    ) -> Option<()>;

    /// The address of the local bytes of a put or get, if the target may copy them directly.
    fn address(&self) -> Option<u64>;

    /// Those bytes, for a device to copy, if no lock needs to guard that.
    fn expose(&mut self) -> Option<Exposed> {
        None
    }

    /// Copies `range` directly.
    fn copy(&mut self, _by: &impl Shortcut, _range: Range<usize>) -> Result<(), Refused> {
        Err(Refused)
    }

    /// Says that it is given up while the target may be copying from its address.
    fn abandon(&mut self) {}

    /// Ends it.
    fn finish(self) -> Self::Done;
}
