//! Reductions. Whatever the length and the root, each element is combined in one order: a rank's own value with those
//! of its children's subtrees in turn, and then the roots' in turn.

use kernels::Action;
use policy::{Chunks, Flow};
use shm::{LINE, Sink, Source};

use crate::board;
use crate::desks::Scratch;
use crate::parts::{Piece, Slices};
use crate::team::{MISMATCH, Readers, Result, Team};

pub const HAS_KERNEL: &str = "a reduction is taken only if it has a kernel";

pub struct Reduction<'a> {
    pub action: Action,
    pub input: Source<'a>,
    /// It is empty on a rank that gets no result, and may be the input.
    pub result: Sink<'a>,
    /// Who gets the result, unless all do.
    pub root: Option<usize>,
}

impl Reduction<'_> {
    #[inline(always)]
    fn is_in_place(&self) -> bool {
        self.input.as_ptr() == self.result.as_ptr()
    }
}

fn room(buffer: &mut Vec<u8>, len: usize) -> Sink<'_> {
    buffer.resize(buffer.len().max(len), 0);
    Sink::from(&mut buffer[..len])
}

/// Starts `cells` with `values`, or else combines those into them.
#[inline(always)]
pub fn add(action: Action, is_first: bool, cells: &mut Sink<'_>, values: Source<'_>) -> Result {
    let (len, mut cells) = (values.len(), cells.slice(0..cells.len()));
    if len != cells.len() {
        return Err(MISMATCH);
    }
    if is_first {
        cells.put(values);
    } else {
        action.apply(cells, (0..len).into(), [values; 2]).expect(HAS_KERNEL);
    }
    Ok(())
}

impl Team {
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
            (action, root),
            (input, is_in_place, false),
            reduction.result,
            partial,
        ))
    }

    #[inline(never)]
    fn reduce_long(&self, mut reduction: Reduction<'_>) -> Result {
        let (len, ranks, mut scratch) =
            (reduction.input.len(), self.members.len(), self.desks.take_scratch());
        let is_lent = !reduction.is_in_place() && self.would_lend(&Piece(reduction.input, 0));
        let outcome = self.end(if policy::reduces_by_slices(len, ranks) {
            self.reduce_by_slices(&mut reduction, is_lent, &mut scratch)
        } else {
            self.reduce_by_pieces(&mut reduction, is_lent, &mut scratch)
        });
        self.desks.give_back_scratch(scratch);
        outcome
    }

    #[inline(never)]
    fn reduce_by_pieces(
        &self,
        reduction: &mut Reduction<'_>,
        is_lent: bool,
        scratch: &mut Scratch,
    ) -> Result {
        let is_in_place = reduction.is_in_place();
        let Reduction { action, input, result, root } = reduction;
        let size = Chunks::common_size(input.len(), Flow::new(root.is_none()));
        while let len @ 1.. = size.min(input.len()) {
            let result = result.skip(len.min(result.len()));
            self.reduce_piece(
                (*action, *root),
                (input.skip(len), is_in_place, is_lent),
                result,
                |len| room(&mut scratch[0], len),
            )?;
            self.next_step();
        }
        Ok(())
    }

    /// Up the tree in one step. If all are to get the result, every root combines it, and it comes down in another.
    #[inline(always)]
    fn reduce_piece<'a>(
        &self,
        (action, root): (Action, Option<usize>),
        (mut own, is_in_place, is_lent): (Source<'_>, bool, bool),
        mut result: Sink<'_>,
        room: impl FnOnce(usize) -> Sink<'a>,
    ) -> Result {
        let (parent, children) = (self.tree.parent(self.rank), self.tree.children(self.rank));
        let mut partial;
        if !children.is_empty() || is_in_place {
            self.prefetch(children.iter().copied());
            partial = room(own.len());
            add(action, true, &mut partial, own)?;
            for child in children {
                self.read(*child, false, |values, _| add(action, false, &mut partial, values))??;
            }
            own = partial.as_source();
        }
        if parent.or(root) != Some(self.rank) {
            let readers = parent.or(root).map_or(Readers::Neighbours, Readers::One);
            self.publish(readers, &mut Piece(own, 0), usize::MAX, is_lent && children.is_empty());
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
                    false,
                    own,
                    #[inline(always)]
                    |values| add(action, at == 0, &mut result, values),
                )?;
            }
        }
        if self.tree.roots.len() < self.members.len() && root.is_none() {
            self.next_step();
            self.pass_down(action, result)?;
        }
        Ok(())
    }

    /// Runs `with` on what `rank` gives in this step, to all or else to this rank alone. This rank gives `own`.
    #[inline(always)]
    fn with_values(
        &self,
        rank: usize,
        is_personal: bool,
        own: Source<'_>,
        with: impl FnOnce(Source<'_>) -> Result,
    ) -> Result {
        if rank == self.rank {
            with(own)
        } else {
            self.read(
                rank,
                is_personal,
                #[inline(always)]
                |values, _| with(values),
            )?
        }
    }

    /// In one pass, so that the misses of all three streams overlap.
    #[inline(never)]
    fn combine_two(
        &self,
        action: Action,
        [first, second]: [usize; 2],
        own: Source<'_>,
        result: Sink<'_>,
    ) -> Result {
        self.with_values(first, false, own, |first| {
            self.with_values(second, false, own, |second| {
                if [first.len(), second.len()] != [result.len(); 2] {
                    return Err(MISMATCH);
                }
                action.combine(result, first, second).expect(HAS_KERNEL);
                Ok(())
            })
        })
    }

    #[inline(never)]
    fn pass_down(&self, action: Action, mut result: Sink<'_>) -> Result {
        if let Some(parent) = self.tree.parent(self.rank) {
            self.read(parent, false, |values, _| add(action, true, &mut result, values))??;
        }
        if !self.tree.children(self.rank).is_empty() {
            self.publish(Readers::Neighbours, &mut Piece(result.as_source(), 0), usize::MAX, false);
        }
        Ok(())
    }

    /// In one step each rank hands every other its slice, and in the next publishes what it has made of its own.
    #[inline(never)]
    fn reduce_by_slices(
        &self,
        reduction: &mut Reduction<'_>,
        is_lent: bool,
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
            self.publish(Readers::All, &mut slices, size, is_lent);
            self.prefetch(self.others());
            let values = slices.bytes.slice(slices.range(own));
            let mut combined = room(buffer, values.len());
            for (at, rank) in self.tree.roots.iter().enumerate() {
                self.add_subtree((*action, at == 0), *rank, values, &mut combined, scratch)?;
            }
            self.next_step();
            if *root != Some(own) {
                self.publish(
                    root.map_or(Readers::All, Readers::One),
                    &mut Piece(combined.as_source(), 0),
                    size,
                    false,
                );
            }
            if root.is_none_or(|root| root == own) {
                result.slice(slices.range(own)).put(combined.as_source());
                for rank in self.others() {
                    self.read(rank, false, |values, _| {
                        add(*action, true, &mut result.slice(slices.range(rank)), values)
                    })??;
                }
            }
            self.next_step();
        }
        Ok(())
    }

    /// As [`add`], with the value of the subtree of `rank`, in this rank's slice, of which `own` is its own.
    fn add_subtree(
        &self,
        (action, is_first): (Action, bool),
        rank: usize,
        own: Source<'_>,
        cells: &mut Sink<'_>,
        scratch: &mut [Vec<u8>],
    ) -> Result {
        let children = self.tree.children(rank);
        if !is_first && !children.is_empty() {
            let (buffer, deeper) = scratch.split_first_mut().expect("no tree is that deep");
            let mut subtree = room(buffer, cells.len());
            self.add_subtree((action, true), rank, own, &mut subtree, deeper)?;
            return add(action, false, cells, subtree.as_source());
        }
        self.with_values(rank, true, own, |values| add(action, is_first, cells, values))?;
        children
            .iter()
            .try_for_each(|child| self.add_subtree((action, false), *child, own, cells, scratch))
    }
}
