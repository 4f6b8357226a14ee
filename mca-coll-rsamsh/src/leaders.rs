//! Collectives among the leaders, one rank of each host.
//!
//! The leaders exchange messages on the program's communicator itself. A communicator of their own would need an
//! agreement on its context ID, which a pending `MPI_Comm_idup` can hold up for ever.

use kernels::Action;
use opal::collectives::{Half, exchange};
use opal::communicator::Communicator;
use shm::{Sink, Source};

use crate::error::Result;
use crate::fold::{Fold, NO_KERNEL};

/// One leader's view of all leaders. The methods name a leader by the index of its host.
pub struct Leaders<'a> {
    pub communicator: Communicator,
    /// The leader of each host, as a rank of the communicator.
    pub ranks: &'a [usize],
    /// The index of this rank's host in `ranks`.
    pub host: usize,
}

impl Leaders<'_> {
    fn half<B>(&self, host: usize, buffer: B) -> Option<Half<B>> {
        Some(Half { rank: self.ranks[host], buffer })
    }

    fn send(&self, host: usize, data: Source<'_>) -> Result {
        exchange(self.communicator, self.half(host, data), None)
    }

    fn receive(&self, host: usize, destination: Sink<'_>) -> Result {
        exchange(self.communicator, None, self.half(host, destination))
    }

    fn swap(&self, host: usize, data: Source<'_>, destination: Sink<'_>) -> Result {
        exchange(self.communicator, self.half(host, data), self.half(host, destination))
    }

    /// Receives the values of `host`'s leader into `spare`, and combines them into `values`.
    fn add(&self, action: Action, host: usize, values: &mut Sink<'_>, spare: &mut [u8]) -> Result {
        self.receive(host, (&mut *spare).into())?;
        Fold::next(action).add(values, (&*spare).into())
    }

    /// This host's parent in a binomial tree whose root is the host `root`, and its children, smallest subtree first.
    fn tree(&self, root: usize) -> (Option<usize>, impl DoubleEndedIterator<Item = usize>) {
        let hosts = self.ranks.len();
        let place = (self.host + hosts - root) % hosts;
        let children = (0..place.trailing_zeros().min(hosts.ilog2() + 1))
            .map(move |level| place + (1 << level));
        let host = move |place| (place + root) % hosts;
        (
            (place > 0).then(|| host(place & (place - 1))),
            children.filter(move |child| *child < hosts).map(host),
        )
    }

    /// Broadcasts `data` from the host `root`. The largest subtree is served first, since it has the most rounds to go.
    pub fn broadcast(&self, root: usize, mut data: Sink<'_>) -> Result {
        let (parent, children) = self.tree(root);
        parent.map_or(Ok(()), |parent| self.receive(parent, data.slice(0..data.len())))?;
        children.rev().try_for_each(|child| self.send(child, data.as_source()))
    }

    /// Reduces up the binomial tree into the `values` of the host `root`. The other hosts' `values` are overwritten
    /// with partial results.
    pub fn reduce(&self, action: Action, root: usize, mut values: Sink<'_>) -> Result {
        let ((parent, mut children), mut spare) = (self.tree(root), Vec::new());
        children.try_for_each(|child| {
            spare.resize(values.len(), 0);
            self.add(action, child, &mut values, &mut spare)
        })?;
        parent.map_or(Ok(()), |parent| self.send(parent, values.as_source()))
    }

    /// Reduces `values` on all hosts by recursive doubling, which needs a power of two of them. Each host beyond the
    /// largest such power sends its values to a partner first, and gets the result back at the end.
    pub fn allreduce(&self, action: Action, mut values: Sink<'_>) -> Result {
        let (paired, len) = (1 << self.ranks.len().ilog2(), values.len());
        if self.host >= paired {
            self.send(self.host - paired, values.as_source())?;
            return self.receive(self.host - paired, values);
        }
        let (extra, mut spare) =
            (Some(self.host + paired).filter(|extra| *extra < self.ranks.len()), vec![0; len]);
        extra.map_or(Ok(()), |extra| self.add(action, extra, &mut values, &mut spare))?;
        self.pair_up(action, 1, values.slice(0..len), &mut spare)?;
        extra.map_or(Ok(()), |extra| self.send(extra, values.as_source()))
    }

    /// Runs the round in which partners' indices differ in `bit`, and then all later rounds.
    ///
    /// For long data each partner reduces only one half, and the two swap their finished halves afterwards. Both
    /// partners put the lower host's values first, so that all hosts get the same bits.
    fn pair_up(
        &self,
        action: Action,
        bit: usize,
        mut values: Sink<'_>,
        spare: &mut [u8],
    ) -> Result {
        if 2 * bit > self.ranks.len() {
            return Ok(());
        }
        let (partner, len, size) = (self.host ^ bit, values.len(), action.datatype.size());
        let (mut kept, given) = if !policy::reduces_by_halving(len) {
            (values, None)
        } else {
            let lower = values.skip(len / size / 2 * size);
            if self.host < partner { (lower, Some(values)) } else { (values, Some(lower)) }
        };
        let theirs = &mut spare[..kept.len()];
        self.swap(partner, given.as_ref().unwrap_or(&kept).as_source(), (&mut *theirs).into())?;
        let (cells, own) = kept.with_source();
        let theirs = Source::from(&*theirs);
        let [first, second] = if self.host < partner { [own, theirs] } else { [theirs, own] };
        action.combine(cells, first, second).expect(NO_KERNEL);
        self.pair_up(action, 2 * bit, kept.slice(0..kept.len()), spare)?;
        given.map_or(Ok(()), |given| self.swap(partner, kept.as_source(), given))
    }
}
