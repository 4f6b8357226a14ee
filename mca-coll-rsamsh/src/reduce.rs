//! `MPI_Reduce` and `MPI_Allreduce` within a team.
//!
//! Every algorithm here combines an element in the same order: a rank's own value, then each child's subtree in turn,
//! and at the top each root's subtree in turn. A floating-point result therefore does not depend on the length or the
//! root.

use kernels::Action;
use policy::{Chunks, Flow};
use shm::{LINE, Sink, Source};

use crate::board;
use crate::desks::Scratch;
use crate::error::{MISMATCH, Result};
use crate::fold::{Fold, NO_KERNEL};
use crate::parts::{Piece, Slices};
use crate::team::{Delivery, Readers, Split, Team};

/// One rank's arguments to a reduction.
pub struct Reduction<'a> {
    pub action: Action,
    pub input: Source<'a>,
    /// The buffer for the result. It is empty on a rank that gets none, and is the same memory as `input` with
    /// `MPI_IN_PLACE`.
    pub result: Sink<'a>,
    /// The rank that gets the result, or `None` for an allreduce.
    pub root: Option<usize>,
}

impl Reduction<'_> {
    fn is_in_place(&self) -> bool {
        self.input.as_ptr() == self.result.as_ptr()
    }
}

/// The piece of this rank's input that one pass up the tree reduces.
struct OwnPiece<'a> {
    bytes: Source<'a>,
    /// The result will overwrite `bytes`, so they must be copied before anything is combined.
    is_in_place: bool,
    delivery: Delivery,
}

/// The first `len` bytes of a scratch buffer, which grows as needed and never shrinks.
fn grown(buffer: &mut Vec<u8>, len: usize) -> Sink<'_> {
    buffer.resize(buffer.len().max(len), 0);
    Sink::from(&mut buffer[..len])
}

impl Team {
    /// Runs `reduction`, whose root is an index in the team. Up to 64 bytes are reduced in one pass with a buffer on
    /// the stack, so that a short call needs no scratch from the pool.
    #[inline(always)]
    pub fn reduce(&self, reduction: Reduction<'_>) -> Result {
        if reduction.input.len() > LINE {
            return self.reduce_long(reduction);
        }
        let Reduction { action, input, root, .. } = reduction;
        let (is_in_place, mut line) = (reduction.is_in_place(), [0; LINE]);
        let mut line = Sink::from(&mut line[..]);
        let partial = |len| line.skip(len);
        self.end(self.reduce_piece(
            action,
            root,
            OwnPiece { bytes: input, is_in_place, delivery: Delivery::Copy },
            reduction.result,
            partial,
        ))
    }

    /// Runs a reduction of more than 64 bytes by the algorithm that `policy` picks. An in-place input is never sent
    /// zero-copy, since the result would overwrite it while peers read it.
    #[inline(never)]
    fn reduce_long(&self, mut reduction: Reduction<'_>) -> Result {
        let (len, ranks, mut scratch) =
            (reduction.input.len(), self.members.len(), self.desks.take_scratch());
        let delivery = if reduction.is_in_place() {
            Delivery::Copy
        } else {
            self.delivery_for(&Piece::last(reduction.input))
        };
        let outcome = self.end(if policy::reduces_by_slices(len, ranks) {
            self.reduce_by_slices(&mut reduction, delivery, &mut scratch)
        } else {
            self.reduce_by_pieces(&mut reduction, delivery, &mut scratch)
        });
        self.desks.give_back_scratch(scratch);
        outcome
    }

    /// Sends a long input up the tree piece by piece, so that a parent combines one piece while its children publish
    /// the next.
    #[inline(never)]
    fn reduce_by_pieces(
        &self,
        reduction: &mut Reduction<'_>,
        delivery: Delivery,
        scratch: &mut Scratch,
    ) -> Result {
        let is_in_place = reduction.is_in_place();
        let Reduction { action, input, result, root } = reduction;
        let size = Chunks::common_size(input.len(), Flow::new(root.is_none()));
        while let len @ 1.. = size.min(input.len()) {
            let result = result.skip(len.min(result.len()));
            self.reduce_piece(
                *action,
                *root,
                OwnPiece { bytes: input.skip(len), is_in_place, delivery },
                result,
                |len| grown(&mut scratch[0], len),
            )?;
            self.next_step();
        }
        Ok(())
    }

    /// Reduces one piece up the tree in one step. For a reduce, `root` then combines the values of the tree's roots.
    /// For an allreduce, each of the tree's roots does so, and a second step passes the result down.
    ///
    /// `partial_buffer` supplies the memory for this rank's partial result, if one is needed.
    #[inline(always)]
    fn reduce_piece<'a>(
        &self,
        action: Action,
        root: Option<usize>,
        OwnPiece { bytes: mut own, is_in_place, delivery }: OwnPiece<'_>,
        mut result: Sink<'_>,
        partial_buffer: impl FnOnce(usize) -> Sink<'a>,
    ) -> Result {
        let (parent, children) = (self.tree.parent(self.rank), self.tree.children(self.rank));
        let mut partial;
        if !children.is_empty() || is_in_place {
            self.prefetch(children.iter().copied());
            partial = partial_buffer(own.len());
            Fold::first(action).add(&mut partial, own)?;
            for child in children {
                self.read(*child, Split::OneForAll, |values, _| {
                    Fold::next(action).add(&mut partial, values)
                })??;
            }
            own = partial.as_source();
        }
        if parent.or(root) != Some(self.rank) {
            let readers = parent.or(root).map_or(Readers::Neighbours, Readers::One);
            // A partial result lies in private memory, so only a leaf's input can go zero-copy.
            let delivery = if children.is_empty() { delivery } else { Delivery::Copy };
            self.publish(readers, &mut Piece::last(own), usize::MAX, delivery);
        }
        if root.map_or(parent.is_none(), |root| root == self.rank) {
            self.prefetch(self.tree.roots.iter().copied());
            let mut done = 0;
            if let [first, second, ..] = &self.tree.roots[..]
                && own.len() > LINE
            {
                self.combine_two(action, [*first, *second], own, result.slice(0..result.len()))?;
                done = 2;
            }
            for (at, &rank) in self.tree.roots.iter().enumerate().skip(done) {
                self.with_values(
                    rank,
                    Split::OneForAll,
                    own,
                    #[inline(always)]
                    |values| Fold { action, is_first: at == 0 }.add(&mut result, values),
                )?;
            }
        }
        if self.tree.roots.len() < self.members.len() && root.is_none() {
            self.next_step();
            self.pass_down(action, result)?;
        }
        Ok(())
    }

    /// Runs `with` on the values that `rank` contributes in this step. Those are `own` if `rank` is this rank, and else
    /// come from that rank's board.
    #[inline(always)]
    fn with_values(
        &self,
        rank: usize,
        split: Split,
        own: Source<'_>,
        with: impl FnOnce(Source<'_>) -> Result,
    ) -> Result {
        if rank == self.rank {
            with(own)
        } else {
            self.read(
                rank,
                split,
                #[inline(always)]
                |values, _| with(values),
            )?
        }
    }

    /// Combines the values of two ranks straight into `result`. One pass lets the cache misses of both inputs and of
    /// the result overlap, which a copy followed by a combine would not.
    #[inline(never)]
    fn combine_two(
        &self,
        action: Action,
        [first, second]: [usize; 2],
        own: Source<'_>,
        result: Sink<'_>,
    ) -> Result {
        self.with_values(first, Split::OneForAll, own, |first| {
            self.with_values(second, Split::OneForAll, own, |second| {
                if [first.len(), second.len()] != [result.len(); 2] {
                    return Err(MISMATCH);
                }
                action.combine(result, first, second).expect(NO_KERNEL);
                Ok(())
            })
        })
    }

    /// The second step of an allreduce: copies the result from this rank's parent, and publishes it for its children.
    #[inline(never)]
    fn pass_down(&self, action: Action, mut result: Sink<'_>) -> Result {
        if let Some(parent) = self.tree.parent(self.rank) {
            self.read(parent, Split::OneForAll, |values, _| {
                Fold::first(action).add(&mut result, values)
            })??;
        }
        if !self.tree.children(self.rank).is_empty() {
            self.publish(
                Readers::Neighbours,
                &mut Piece::last(result.as_source()),
                usize::MAX,
                Delivery::Copy,
            );
        }
        Ok(())
    }

    /// Spreads the arithmetic of a long reduction over all ranks. In one step each rank publishes a slice of its input
    /// for each other rank, and reduces its own slice of all inputs. In the next step it publishes that slice of the
    /// result.
    #[inline(never)]
    fn reduce_by_slices(
        &self,
        reduction: &mut Reduction<'_>,
        delivery: Delivery,
        scratch: &mut Scratch,
    ) -> Result {
        let (Reduction { action, input, result, root }, [buffer, scratch @ ..]) =
            (reduction, scratch);
        let (ranks, own) = (self.members.len(), self.rank);
        let size =
            input.len().div_ceil(ranks).next_multiple_of(LINE).min(board::longest_share(ranks));
        while let len @ 1.. = (ranks * size).min(input.len()) {
            let (mut slices, mut result) = (
                Slices { bytes: input.skip(len), size, ranks, own },
                result.skip(len.min(result.len())),
            );
            self.publish(Readers::All, &mut slices, size, delivery);
            self.prefetch(self.others());
            let values = slices.bytes.slice(slices.range(own));
            let mut combined = grown(buffer, values.len());
            for (at, rank) in self.tree.roots.iter().enumerate() {
                self.add_subtree(
                    Fold { action: *action, is_first: at == 0 },
                    *rank,
                    values,
                    &mut combined,
                    scratch,
                )?;
            }
            self.next_step();
            if *root != Some(own) {
                self.publish(
                    root.map_or(Readers::All, Readers::One),
                    &mut Piece::last(combined.as_source()),
                    size,
                    Delivery::Copy,
                );
            }
            if root.is_none_or(|root| root == own) {
                result.slice(slices.range(own)).put(combined.as_source());
                for rank in self.others() {
                    self.read(rank, Split::OneForAll, |values, _| {
                        Fold::first(*action).add(&mut result.slice(slices.range(rank)), values)
                    })??;
                }
            }
            self.next_step();
        }
        Ok(())
    }

    /// Folds the values of `rank` and all its descendants into `cells`, for this rank's slice. `own` is that slice of
    /// this rank's input. A subtree that is not the first is reduced in `scratch` beforehand, which keeps the tree's
    /// order.
    fn add_subtree(
        &self,
        fold: Fold,
        rank: usize,
        own: Source<'_>,
        cells: &mut Sink<'_>,
        scratch: &mut [Vec<u8>],
    ) -> Result {
        let (action, children) = (fold.action, self.tree.children(rank));
        if !fold.is_first && !children.is_empty() {
            let (buffer, deeper) = scratch
                .split_first_mut()
                .expect("a reduction's tree has more levels than there are scratch buffers");
            let mut subtree = grown(buffer, cells.len());
            self.add_subtree(Fold::first(action), rank, own, &mut subtree, deeper)?;
            return Fold::next(action).add(cells, subtree.as_source());
        }
        self.with_values(rank, Split::OnePerReader, own, |values| fold.add(cells, values))?;
        children
            .iter()
            .try_for_each(|child| self.add_subtree(Fold::next(action), *child, own, cells, scratch))
    }
}
