//! A reduction as the program describes it. This cuts it into segments of packed values, on which the algorithms work.

use std::ops::Range;

use policy::{Chunks, tuning};
use shm::{Sink, Source};

use crate::data::{Block, Combine, Pack, Unpack};
use crate::fault::Result;
use crate::layout::Shape;
use crate::resumable;
use crate::scratch::Scratch;
use crate::steps::Steps;
use crate::values::{Values, window};

/// How a reduce-scatter divides the packed bytes of its result among the ranks.
pub enum Shares {
    /// Every rank gets this many bytes.
    Even(usize),
    /// The offsets at which the ranks' blocks start, and then the end of the last.
    Uneven(Box<[usize]>),
}

impl Shares {
    pub fn of_lengths(lengths: impl Iterator<Item = usize>) -> Self {
        let ends = lengths.scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        Self::Uneven(std::iter::once(0).chain(ends).collect())
    }

    pub fn range(&self, rank: usize) -> Range<usize> {
        self.ranges()(rank)
    }

    /// [`Self::range`] as a function that does not point to `self`, which can then stay in registers.
    #[inline(always)]
    pub(crate) fn ranges(&self) -> impl Fn(usize) -> Range<usize> {
        let (len, starts) = match self {
            Self::Even(len) => (*len, None),
            Self::Uneven(starts) => (0, Some(&**starts)),
        };
        move |rank| {
            starts.map_or(rank * len..(rank + 1) * len, |starts| starts[rank]..starts[rank + 1])
        }
    }
}

/// Who gets what of a reduction.
pub enum Goal {
    /// This rank gets the result, or with `None` all do.
    Whole(Option<usize>),
    /// Each rank gets the reduction over the ranks before it, and over itself if `is_inclusive`.
    Prefix {
        is_inclusive: bool,
    },
    Scattered(Shares),
}

pub struct Reduction<B, C> {
    pub combiner: C,
    pub input: B,
    /// This is empty on a rank that gets no result, and starts where `input` does with `MPI_IN_PLACE`.
    pub result: B,
    pub goal: Goal,
}

/// Runs the algorithms on packed values, within a team or across hosts.
pub trait Reducer {
    /// Among how many ranks it divides the private copies that a long reduce or allreduce needs.
    fn rails(&self) -> usize {
        1
    }

    async fn reduce<C: Combine>(&mut self, values: Values<'_, C>, goal: &Goal) -> Result;
}

/// The [`Reducer`] for the ranks of one team.
pub struct Within<'a, S>(pub &'a mut S, pub &'a Shape);

impl<S: Steps> Reducer for Within<'_, S> {
    async fn reduce<C: Combine>(&mut self, values: Values<'_, C>, goal: &Goal) -> Result {
        resumable::reduction(self.0, self.1, values, goal).await
    }
}

impl<B: Block, C: Combine> Reduction<B, C> {
    /// Whether a step in shared memory has room for an element for each member of `team`.
    #[inline(always)]
    pub(crate) fn fits_steps(&self, team: &Shape) -> bool {
        self.combiner.is_plain() || self.combiner.unit() <= team.longest_share
    }

    /// The values where they lie, unless they have gaps, or might have on some rank and are more than one segment.
    #[inline(always)]
    pub(crate) fn values(&self) -> Option<Values<'_, C>> {
        let is_whole = self.combiner.is_plain()
            || (self.input.packed_len() <= tuning::SEGMENT
                && !matches!(self.goal, Goal::Scattered(_)));
        is_whole.then_some(())?;
        Some(Values {
            combiner: &self.combiner,
            input: self.input.source()?,
            result: self.result.sink()?,
        })
    }

    /// Reduces about `SEGMENT` bytes at a time, so that the copies of data with gaps stay small. Unless the elements
    /// are plain, the cuts do not depend on where the gaps are, since that may differ between the `ranks`.
    pub(crate) async fn run_in_segments(&self, reducer: &mut impl Reducer, ranks: usize) -> Result {
        let (combiner, unit, total) =
            (&self.combiner, self.combiner.unit(), self.input.packed_len());
        let [mut packed_input, mut packed_result] = <[Scratch; 2]>::default();
        let (size, longest) = match &self.goal {
            Goal::Scattered(shares) => (
                Chunks::segment_share(ranks),
                (0..ranks).map(|rank| shares.range(rank).len()).max().unwrap_or(0),
            ),
            // Plain numbers without gaps are not packed, so only the reducer's own copies count.
            _ if combiner.is_plain() && self.input.source().is_some() => {
                (tuning::SEGMENT * reducer.rails(), total)
            }
            _ => (tuning::SEGMENT, total),
        };
        let size = (size / unit).max(1) * unit;
        for done in (0..longest).step_by(size) {
            let result = self.result.part(window(0..self.result.packed_len(), done, size));
            let (mut copy, segment);
            let (input, goal): (Source<'_>, _) = if let Goal::Scattered(shares) = &self.goal {
                let range_of = |rank| window(shares.range(rank), done, size);
                let shares = Shares::of_lengths((0..ranks).map(|rank| range_of(rank).len()));
                copy = packed_input.sink(shares.range(ranks - 1).end);
                for rank in 0..ranks {
                    self.input.part(range_of(rank)).packer().pack(copy.slice(shares.range(rank)));
                }
                segment = Goal::Scattered(shares);
                (copy.as_source(), &segment)
            } else {
                let input = self.input.part(window(0..total, done, size));
                if let Some(bytes) = input.source() {
                    (bytes, &self.goal)
                } else {
                    copy = packed_input.sink(input.packed_len());
                    input.packer().pack(copy.slice(0..input.packed_len()));
                    (copy.as_source(), &self.goal)
                }
            };
            let (len, in_place) = (result.packed_len(), result.sink());
            let has_gaps = in_place.is_none();
            let cells: Sink<'_> = in_place.unwrap_or_else(|| packed_result.sink(len));
            reducer.reduce(Values { combiner, input, result: cells }, goal).await?;
            if has_gaps {
                result.unpacker().unpack(packed_result.sink(len).as_source());
            }
        }
        Ok(())
    }
}
