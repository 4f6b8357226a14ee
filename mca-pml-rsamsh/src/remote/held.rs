//! The table of held receives, which finds the oldest one for a message at a cost that hardly grows with their number.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::ops::Bound::{Excluded, Unbounded};

use opal::pml::call::{ANY_SOURCE, ANY_TAG};

use crate::open_mpi::{Call, Communicator, Pending};

/// What a receive or a probe asks for, with MPI's wildcards. For a message it has none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    /// The communicator's index in this process.
    pub index: u32,
    pub rank: i32,
    pub tag: i32,
}

impl Query {
    pub fn of(call: &Call) -> Self {
        Self { index: call.communicator.context(), rank: call.rank, tag: call.tag }
    }

    /// The query for every message of the program's on the same communicator.
    pub fn widest(self) -> Self {
        Self { rank: ANY_SOURCE, tag: ANY_TAG, ..self }
    }
}

/// Names a held receive. An older one has a lower ticket.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(NonZeroU64);

impl Ticket {
    const MIN: Self = Self(NonZeroU64::MIN);
    const MAX: Self = Self(NonZeroU64::MAX);

    /// The ticket as the key of a request.
    pub fn key(self) -> usize {
        self.0.get() as usize
    }

    pub fn from_key(key: usize) -> Option<Self> {
        NonZeroU64::new(key as u64).map(Self)
    }
}

/// What a held entry stands for.
pub enum Owner {
    /// A receive from any source, which also waits under this key in the posted queue.
    Posted(Call, usize),
    /// A receive that only the inner PML can serve. One that is being forwarded may be cancelled meanwhile, which
    /// `is_cancelled` notes.
    Remote { call: Call, request: Pending, is_on_its_way: bool, is_cancelled: bool },
    /// A probe of the program's, which is here only while it has the turn.
    Probe,
}

pub struct Held {
    pub query: Query,
    pub communicator: Communicator,
    pub owner: Owner,
}

#[derive(Default)]
pub struct HeldTable {
    /// All entries, by communicator and then by age.
    entries: BTreeMap<(u32, Ticket), Held>,
    by_query: BTreeSet<(Query, Ticket)>,
    issued: u64,
    /// The query that the sweep of [`Self::next_query`] has reached.
    swept: Option<Query>,
    /// The query that was held last. The program is likeliest to wait for that one.
    newest: Option<Query>,
    is_turn_of_newest: bool,
}

impl HeldTable {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The ticket that the next entry will get.
    pub fn next_ticket(&self) -> Ticket {
        Ticket(NonZeroU64::MIN.saturating_add(self.issued))
    }

    pub fn push(&mut self, held: Held) -> Ticket {
        let ticket = self.next_ticket();
        self.issued += 1;
        if !matches!(held.owner, Owner::Probe) {
            self.newest = Some(held.query);
        }
        self.by_query.insert((held.query, ticket));
        self.entries.insert((held.query.index, ticket), held);
        ticket
    }

    pub fn get(&mut self, index: u32, ticket: Ticket) -> Option<&mut Held> {
        self.entries.get_mut(&(index, ticket))
    }

    pub fn remove(&mut self, index: u32, ticket: Ticket) -> Option<Held> {
        self.entries.remove(&(index, ticket)).inspect(|held| {
            self.by_query.remove(&(held.query, ticket));
        })
    }

    /// The oldest entry of a communicator.
    pub fn oldest_in(&self, index: u32) -> Option<Ticket> {
        let mut all = self.entries.range((index, Ticket::MIN)..=(index, Ticket::MAX));
        all.next().map(|((_, ticket), _)| *ticket)
    }

    fn between(
        &self,
        first: Query,
        last: Query,
    ) -> impl DoubleEndedIterator<Item = &(Query, Ticket)> {
        self.by_query.range((first, Ticket::MIN)..=(last, Ticket::MAX))
    }

    /// The oldest entry that has exactly this `query`.
    pub fn oldest_with(&self, query: Query) -> Option<Ticket> {
        self.between(query, query).next().map(|(_, ticket)| *ticket)
    }

    /// The oldest entry that matches `message`. `MPI_ANY_TAG` leaves the negative tags to Open MPI's collectives.
    pub fn oldest_for(&self, message: Query) -> Option<Ticket> {
        let tags = [Some(message.tag), (message.tag >= 0).then_some(ANY_TAG)];
        let queries = [message.rank, ANY_SOURCE]
            .map(|rank| tags.into_iter().flatten().map(move |tag| Query { rank, tag, ..message }));
        queries.into_iter().flatten().filter_map(|query| self.oldest_with(query)).min()
    }

    /// Whether an entry may want a message that `query` matches. For any source, it errs on the side of yes.
    pub fn overlaps(&self, query: Query) -> bool {
        let has_any_tag = |rank| {
            let [first, last] = [ANY_TAG, i32::MAX].map(|tag| Query { rank, tag, ..query });
            self.between(first, last).next().is_some()
        };
        match query {
            _ if self.is_empty() => false,
            Query { rank: ANY_SOURCE, index, .. } => self.oldest_in(index).is_some(),
            Query { tag: ANY_TAG, rank, .. } => has_any_tag(rank) || has_any_tag(ANY_SOURCE),
            _ => self.oldest_for(query).is_some(),
        }
    }

    /// Whether the entry `ticket` names its source, and no older one can want its message.
    pub fn is_unobstructed(&self, query: Query, ticket: Ticket) -> bool {
        query.rank != ANY_SOURCE
            && Some(ticket)
                == if query.tag == ANY_TAG {
                    self.oldest_in(query.index)
                } else {
                    self.oldest_for(query)
                }
    }

    /// Whether entries with other queries than this one wait on its communicator.
    pub fn has_others_beside(&self, query: Query) -> bool {
        let [first, last] = [i32::MIN, i32::MAX].map(|end| Query { rank: end, tag: end, ..query });
        let mut all = self.between(first, last);
        [all.next(), all.next_back()].into_iter().flatten().any(|(other, _)| *other != query)
    }

    /// The query to probe for next, with its oldest entry. The newest query takes turns with a sweep over all.
    pub fn next_query(&mut self) -> Option<(Query, Ticket)> {
        self.is_turn_of_newest ^= true;
        if let Some(newest) = self.newest.filter(|_| self.is_turn_of_newest)
            && let Some(ticket) = self.oldest_with(newest)
        {
            return Some((newest, ticket));
        }
        let after = self.swept.map_or(Unbounded, |swept| Excluded((swept, Ticket::MAX)));
        let next = *self.by_query.range((after, Unbounded)).next().or(self.by_query.first())?;
        self.swept = Some(next.0);
        Some(next)
    }
}
