//! Collectives on a communicator that spans hosts. Each is made of collectives within every host's team, and of one
//! among the leaders, which are the first members of the teams. Long data goes in segments, which bounds the copies.

use std::ops::Range;

use policy::{Chunks, tuning};
use shm::{Sink, Source};

use crate::data::{Block, Combine, Pack, Unpack};
use crate::fault::Result;
use crate::layout::Shape;
use crate::leaders::Leaders;
use crate::network::{Network, broadcast_bytes};
use crate::reduction::{Goal, Reducer, Shares};
use crate::resumable::{self, reduce};
use crate::scratch::Scratch;
use crate::steps::Steps;
use crate::transfer::{Cursors, Pattern, Transfer};
use crate::union::Union;
use crate::values::{Values, window};

/// The leader's index in its team.
const LEADER: usize = 0;

pub struct TwoLevel<'a, S, N> {
    pub steps: &'a mut S,
    pub team: &'a Shape,
    /// The members of the other teams that have the same index as this one.
    pub leaders: Leaders<'a, N>,
}

/// The places in a buffer that holds a part for each rank, host by host in a circle that starts with this rank's host.
struct Circle {
    /// The ranks in the order of their parts, each with its part.
    parts: Vec<(usize, Range<usize>)>,
    /// The offset at which each host's parts start, and then the end of the last.
    starts: Vec<usize>,
    len: usize,
}

impl<S: Steps, N: Network> TwoLevel<'_, S, N> {
    fn is_leader(&self) -> bool {
        self.team.own == LEADER
    }

    /// The host of `rank`, and its index in the team if that is this rank's host.
    fn seat(&self, rank: usize) -> (usize, Option<usize>) {
        (self.leaders.hosts.host_of[rank], self.team.ranks.binary_search(&rank).ok())
    }

    fn circle(&self, len_of: impl Fn(usize) -> usize) -> Circle {
        let (before, after) = self.leaders.hosts.teams.split_at(self.leaders.hosts.own);
        let mut circle = Circle { parts: Vec::new(), starts: vec![0], len: 0 };
        for team in after.iter().chain(before) {
            for &rank in team {
                circle.parts.push((rank, circle.len..circle.len + len_of(rank)));
                circle.len += len_of(rank);
            }
            circle.starts.push(circle.len);
        }
        circle
    }

    /// Broadcasts `data` from the member `root` within the team.
    async fn spread(&mut self, root: usize, data: Sink<'_>) -> Result {
        if !S::IS_SHARED && policy::is_broadcast_whole(data.len()) {
            broadcast_bytes(self.leaders.network, self.leaders.entry, self.team, data, root).await
        } else if self.team.own == root {
            resumable::send(self.steps, self.team, data.as_source()).await
        } else {
            resumable::receive(self.steps, self.team, root, data, &mut false).await
        }
    }

    /// Moves blocks within the team.
    async fn transfer(
        &mut self,
        pattern: Pattern,
        outgoing: Vec<Source<'_>>,
        mut incoming: Vec<(usize, Sink<'_>)>,
    ) -> Result {
        incoming.retain(|(_, place)| !place.is_empty());
        resumable::move_pieces(
            self.steps,
            self.team,
            pattern,
            &mut Cursors { outgoing, incoming, announcers: Vec::new() },
            false,
            |_| {},
        )
        .await
    }

    /// An allreduce of no bytes.
    pub async fn barrier(&mut self) -> Result {
        let values =
            Values { combiner: &Union, input: Source::EMPTY, result: Sink::from(&mut [][..]) };
        self.reduce_whole(values, None).await
    }

    /// If the root is not a leader, its team gets the data first, so that its leader can pass it on. On every other
    /// host the leader receives first, and then tells its team.
    pub async fn broadcast(&mut self, buffer: N::Block, root: usize) -> Result {
        let ((host, member), total) = (self.seat(root), buffer.packed_len());
        let (is_root, first) = (member == Some(self.team.own), member.filter(|at| *at != LEADER));
        let (mut in_place, mut scratch) = (buffer.sink(), Scratch::default());
        let (mut packer, mut unpacker) = match (&in_place, is_root) {
            (Some(_), _) => (None, None),
            (None, true) => (Some(buffer.packer()), None),
            (None, false) => (None, Some(buffer.unpacker())),
        };
        for done in (0..total).step_by(tuning::SEGMENT) {
            let len = tuning::SEGMENT.min(total - done);
            let mut data =
                in_place.as_mut().map_or_else(|| scratch.sink(len), |rest| rest.skip(len));
            packer.iter_mut().for_each(|packer| packer.pack(data.slice(0..len)));
            if let Some(root) = first {
                self.spread(root, data.slice(0..len)).await?;
            }
            if self.is_leader() {
                self.leaders.broadcast(host, data.slice(0..len)).await?;
            }
            if first.is_none() {
                self.spread(LEADER, data.slice(0..len)).await?;
            }
            unpacker.iter_mut().for_each(|unpacker| unpacker.unpack(data.as_source()));
        }
        Ok(())
    }

    /// Gathers each team's blocks at its leader, has the leaders exchange them, and broadcasts all within the team.
    /// All blocks of `transfer` must have one length.
    pub async fn allgather(&mut self, transfer: &Transfer<N::Block>) -> Result {
        let (ranks, own) = (self.leaders.hosts.host_of.len(), self.team.own);
        let (mut packer, mut scratch) = (transfer.sends[0].1.packer(), Scratch::default());
        let mut unpackers = Vec::from_iter((0..ranks).map(|_| None));
        transfer
            .receives
            .iter()
            .for_each(|(rank, place)| unpackers[*rank] = Some(place.unpacker()));
        transfer.own.inspect(|(data, destination)| destination.copy_from(*data));
        let size = Chunks::segment_share(ranks);
        while let len @ 1.. = packer.remaining().min(size) {
            let circle = self.circle(|_| len);
            let mut all = scratch.sink(circle.len);
            packer.pack(all.slice(circle.parts[own].1.clone()));
            if self.is_leader() {
                let mut rest = all.slice(len..circle.len);
                let places = self.team.others().map(|member| (member, rest.skip(len))).collect();
                self.transfer(Pattern::Gather(Some(LEADER)), Vec::new(), places).await?;
                self.leaders.allgather(all.slice(0..circle.len), &circle.starts).await?;
            } else {
                let data = vec![all.as_source().slice(circle.parts[own].1.clone())];
                self.transfer(Pattern::Gather(Some(LEADER)), data, Vec::new()).await?;
            }
            self.spread(LEADER, all.slice(0..circle.len)).await?;
            for (rank, range) in circle.parts {
                unpackers[rank]
                    .iter_mut()
                    .for_each(|to| to.unpack(all.as_source().slice(range.clone())));
            }
        }
        Ok(())
    }

    /// Reduces within each team to its leader, then among the leaders, and hands the result to the ranks that want it.
    async fn reduce_whole<C: Combine>(
        &mut self,
        values: Values<'_, C>,
        root: Option<usize>,
    ) -> Result {
        let (Values { combiner, input, result }, mut scratch) = (values, Scratch::default());
        let (len, is_leader) = (input.len(), self.is_leader());
        let mut result = if is_leader && result.is_empty() { scratch.sink(len) } else { result };
        let cells = result.slice(0..if is_leader { len } else { 0 });
        reduce(self.steps, self.team, Values { combiner, input, result: cells }, Some(LEADER))
            .await?;
        let Some((host, member)) = root.map(|root| self.seat(root)) else {
            if is_leader {
                self.leaders.allreduce(combiner, result.slice(0..len)).await?;
            }
            return self.spread(LEADER, result).await;
        };
        if is_leader {
            self.leaders.reduce(combiner, host, result.slice(0..len)).await?;
        }
        match member.filter(|member| *member != LEADER) {
            None => Ok(()),
            root if is_leader => {
                self.transfer(Pattern::Gather(root), vec![result.as_source()], Vec::new()).await
            }
            root => self.transfer(Pattern::Gather(root), Vec::new(), vec![(LEADER, result)]).await,
        }
    }

    /// Cuts the values into a slice for each of the teams' first `rails` members. Each of those reduces its slice within
    /// its team, and then with its counterparts on the other hosts, so that they all compute and send at once. The order
    /// of the arithmetic is that of [`Self::reduce_whole`].
    async fn reduce_on_rails<C: Combine>(
        &mut self,
        values: Values<'_, C>,
        root: Option<usize>,
        rails: usize,
    ) -> Result {
        let (own, len, unit) = (self.team.own, values.input.len(), values.combiner.unit());
        let size = (len / unit).div_ceil(rails) * unit;
        let range_of = |member| window(0..len, member * size, size);
        let (Values { combiner, input, mut result }, mut scratch) = (values, Scratch::default());
        let mut slice = scratch.sink(range_of(own).len());
        let values = Values { combiner, input, result: slice.slice(0..slice.len()) };
        resumable::reduce_scatter(self.steps, self.team, values, range_of).await?;
        let seat = root.map(|root| self.seat(root));
        match (seat, slice.slice(0..slice.len())) {
            (_, cells) if cells.is_empty() => {}
            (None, cells) => self.leaders.allreduce(combiner, cells).await?,
            (Some((host, _)), cells) => self.leaders.reduce(combiner, host, cells).await?,
        }
        let reader = match seat {
            Some((_, None)) => return Ok(()),
            seat => seat.and_then(|(_, member)| member),
        };
        let mut places = Vec::new();
        if reader.is_none_or(|reader| reader == own) {
            places.extend(
                (0..self.team.size()).map(|member| (member, result.skip(range_of(member).len()))),
            );
            places.remove(own).1.put(slice.as_source());
        }
        let outgoing = Vec::from_iter((reader != Some(own)).then_some(slice.as_source()));
        self.transfer(Pattern::Gather(reader), outgoing, places).await
    }

    /// Reduces within each team to its leader, has each leader reduce its own host's blocks, and scatters those.
    async fn reduce_scatter<C: Combine>(
        &mut self,
        values: Values<'_, C>,
        shares: &Shares,
    ) -> Result {
        let (Values { combiner, input, mut result }, is_leader) = (values, self.is_leader());
        let [mut reduced, mut arranged] = <[Scratch; 2]>::default();
        let len = if is_leader { input.len() } else { 0 };
        let values = Values { combiner, input, result: reduced.sink(len) };
        reduce(self.steps, self.team, values, Some(LEADER)).await?;
        if !is_leader {
            return self.transfer(Pattern::Personal, Vec::new(), vec![(LEADER, result)]).await;
        }
        let circle = self.circle(|rank| shares.range(rank).len());
        let (reduced, mut arranged) = (reduced.sink(len), arranged.sink(len));
        for (rank, range) in &circle.parts {
            arranged.slice(range.clone()).put(reduced.as_source().slice(shares.range(*rank)));
        }
        self.leaders.reduce_scatter(combiner, arranged.slice(0..len), &circle.starts).await?;
        let block_of = |member: usize| arranged.as_source().slice(circle.parts[member].1.clone());
        result.put(block_of(LEADER));
        self.transfer(Pattern::Personal, self.team.others().map(block_of).collect(), Vec::new())
            .await
    }
}

impl<S: Steps, N: Network> Reducer for TwoLevel<'_, S, N> {
    fn rails(&self) -> usize {
        self.leaders.hosts.smallest_team
    }

    async fn reduce<C: Combine>(&mut self, values: Values<'_, C>, goal: &Goal) -> Result {
        match goal {
            Goal::Whole(root) => {
                let (len, ranks) = (values.input.len(), self.rails());
                match policy::rails(len, ranks, values.combiner.is_plain()) {
                    rails @ 2.. => self.reduce_on_rails(values, *root, rails).await,
                    _ => self.reduce_whole(values, *root).await,
                }
            }
            Goal::Scattered(shares) => self.reduce_scatter(values, shares).await,
            Goal::Prefix { .. } => unreachable!("a scan does not go in two levels"),
        }
    }
}
