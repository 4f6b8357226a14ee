//! Collectives among leaders: one rank of each host, with the same index in each team.
//!
//! The leaders exchange messages on the program's communicator itself. A communicator of their own would need an
//! agreement on its context id, which a pending `MPI_Comm_idup` can hold up for ever.

use shm::{Sink, Source};

use crate::call::Entry;
use crate::data::Combine;
use crate::fault::Result;
use crate::layout::Hosts;
use crate::network::{Network, exchange_bytes};
use crate::scratch::Scratch;

/// One leader's view of all leaders, in the call `entry`. The methods name a leader by the index of its host.
pub struct Leaders<'a, N> {
    pub network: &'a N,
    pub entry: Entry,
    pub hosts: &'a Hosts,
    /// The index in its team of each leader.
    pub member: usize,
}

impl<N: Network> Leaders<'_, N> {
    fn count(&self) -> usize {
        self.hosts.teams.len()
    }

    /// The host that comes `distance` after this one, in a circle.
    fn after(&self, distance: usize) -> usize {
        (self.hosts.own + distance) % self.count()
    }

    async fn exchange(
        &self,
        receive: Option<(usize, Sink<'_>)>,
        send: Option<(usize, Source<'_>)>,
    ) -> Result {
        let leader = |host: usize| self.hosts.teams[host][self.member];
        let receive = receive.map(|(host, sink)| (leader(host), sink));
        let send = send.map(|(host, data)| (leader(host), data));
        exchange_bytes(self.network, self.entry, receive, send).await
    }

    /// Receives values from `host`, and combines them into `cells`. The send, if any, goes on meanwhile.
    async fn add(
        &self,
        combiner: &impl Combine,
        (host, mut cells): (usize, Sink<'_>),
        send: Option<(usize, Source<'_>)>,
    ) -> Result {
        let mut scratch = Scratch::default();
        self.exchange(Some((host, scratch.sink(cells.len()))), send).await?;
        let (theirs, (cells, own)) = (scratch.sink(cells.len()), cells.with_source());
        // Partners both put the lower host's values first, so that they get the same bits.
        if self.hosts.own < host {
            combiner.combine(cells, own, theirs.as_source());
        } else {
            combiner.combine(cells, theirs.as_source(), own);
        }
        Ok(())
    }

    /// This host's parent in a binomial tree whose root is the host `root`, and its children, smallest subtree first.
    fn tree(&self, root: usize) -> (Option<usize>, impl DoubleEndedIterator<Item = usize>) {
        let hosts = self.count();
        let place = (self.hosts.own + hosts - root) % hosts;
        let children = (0..place.trailing_zeros().min(hosts.ilog2() + 1))
            .map(move |level| place + (1 << level));
        let host = move |place| (place + root) % hosts;
        (
            (place > 0).then(|| host(place & (place - 1))),
            children.filter(move |child| *child < hosts).map(host),
        )
    }

    /// The rounds of Bruck's algorithm: each distance, a power of two, and how many hosts' data crosses it.
    fn rounds(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let hosts = self.count();
        (0..=(hosts - 1).ilog2())
            .map(move |round| (1 << round, (1 << round).min(hosts - (1 << round))))
    }

    /// Broadcasts `data` from the host `root`. The largest subtree is served first, since it has the most rounds to go.
    pub async fn broadcast(&self, root: usize, mut data: Sink<'_>) -> Result {
        let (parent, children) = self.tree(root);
        self.exchange(parent.map(|parent| (parent, data.slice(0..data.len()))), None).await?;
        for child in children.rev() {
            self.exchange(None, Some((child, data.as_source()))).await?;
        }
        Ok(())
    }

    /// Reduces up the binomial tree into the `values` of the host `root`. The other hosts' `values` are overwritten
    /// with partial results. The tree does not keep the hosts' order, so an operation that needs it gets an allreduce.
    pub async fn reduce(
        &self,
        combiner: &impl Combine,
        root: usize,
        mut values: Sink<'_>,
    ) -> Result {
        if !combiner.is_commutative() {
            return self.allreduce(combiner, values).await;
        }
        let ((parent, children), len) = (self.tree(root), values.len());
        for child in children {
            self.add(combiner, (child, values.slice(0..len)), None).await?;
        }
        self.exchange(None, parent.map(|parent| (parent, values.as_source()))).await
    }

    /// Reduces `values` on all hosts by recursive doubling, in the order of the hosts. That needs a power of two of
    /// them, so the first hosts form pairs, of which the second only sends its values and gets the result back.
    ///
    /// For long data each partner reduces only one half, and the two swap their finished halves afterwards.
    pub async fn allreduce(&self, combiner: &impl Combine, mut values: Sink<'_>) -> Result {
        let (own, rounds, len) = (self.hosts.own, self.count().ilog2(), values.len());
        let pairs = self.count() - (1 << rounds);
        let extra = (own < 2 * pairs).then_some(own ^ 1);
        match extra {
            Some(partner) if partner < own => {
                self.exchange(None, Some((partner, values.as_source()))).await?;
                return self.exchange(Some((partner, values)), None).await;
            }
            Some(extra) => self.add(combiner, (extra, values.slice(0..len)), None).await?,
            None => {}
        }
        let (place, host_at) = (own - pairs.min(own / 2), |place: usize| place + place.min(pairs));
        let ((mut cells, all), mut kept, mut halves) = (values.with_source(), 0..len, Vec::new());
        for partner in (0..rounds).map(|round| host_at(place ^ 1 << round)) {
            let mut given = kept.clone();
            if policy::reduces_by_halving(kept.len(), combiner.is_plain()) {
                let middle = kept.start + kept.len() / combiner.unit() / 2 * combiner.unit();
                let (lower, upper) = (kept.start..middle, middle..kept.end);
                (kept, given) = if own < partner { (lower, upper) } else { (upper, lower) };
                halves.push((partner, kept.clone(), given.clone()));
            }
            let send = Some((partner, all.slice(given)));
            self.add(combiner, (partner, cells.slice(kept.clone())), send).await?;
        }
        for (partner, kept, given) in halves.into_iter().rev() {
            self.exchange(Some((partner, cells.slice(given))), Some((partner, all.slice(kept))))
                .await?;
        }
        self.exchange(None, extra.map(|extra| (extra, all))).await
    }

    /// Fills `data`, which holds the hosts' parts in a circle that starts with this host's. The part of the host at
    /// `distance` starts at `starts[distance]`.
    pub async fn allgather(&self, mut data: Sink<'_>, starts: &[usize]) -> Result {
        let (mut cells, all) = data.with_source();
        for (distance, count) in self.rounds() {
            let receive =
                (self.after(distance), cells.slice(starts[distance]..starts[distance + count]));
            let send = (self.after(self.count() - distance), all.slice(0..starts[count]));
            self.exchange(Some(receive), Some(send)).await?;
        }
        Ok(())
    }

    /// [`Self::allgather`] in reverse: leaves the reduction of this host's part at the start of `values`.
    pub async fn reduce_scatter(
        &self,
        combiner: &impl Combine,
        mut values: Sink<'_>,
        starts: &[usize],
    ) -> Result {
        let (mut cells, all) = values.with_source();
        for (distance, count) in self.rounds().rev() {
            let send =
                (self.after(distance), all.slice(starts[distance]..starts[distance + count]));
            let receive = (self.after(self.count() - distance), cells.slice(0..starts[count]));
            self.add(combiner, receive, Some(send)).await?;
        }
        Ok(())
    }
}
