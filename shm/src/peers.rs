//! The table of peers, which the service thread and the lanes share. No fast path comes here.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use config::Counter;
use crossbeam_channel::Sender;

use crate::address::Nonce;
use crate::connect::Orders;
use crate::journal::Journal;
use crate::os::region::Words;
use crate::sync::doorbell::Doorbell;
use crate::{Address, Error, Event, Lane, Link, Refusal, lock};

/// How long the first message to a peer waits for the handshake before it is queued instead. So a
/// program that sends and then computes is not late, and few handshakes are under way at once.
const FIRST_USE_WAIT: Duration = Duration::from_millis(50);

/// The doorbell bit that tells a receiver of [`News`].
pub const NEWS_BIT: u64 = 1 << BELL_BITS;
/// Peers whose numbers differ by a multiple of this share a doorbell bit.
pub const BELL_BITS: usize = 63;

/// A peer's number in one node. Numbers are dense and never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The node itself.
    pub const OWN: Self = Self(0);

    /// The number, for indexing.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn bell_bit(self) -> u64 {
        1 << (self.index() % BELL_BITS)
    }
}

/// What the receivers are told.
#[derive(Clone)]
pub enum News {
    Linked(PeerId, Arc<Link>),
    Gone(PeerId),
}

enum State {
    Idle,
    Connecting,
    Linked(Arc<Link>),
    Gone,
}

#[derive(Default)]
struct Table {
    rows: Vec<(Address, State)>,
    by_name: HashMap<Nonce, PeerId>,
}

pub struct Peers {
    table: Mutex<Table>,
    changed: Condvar,
    orders: Orders,
    doorbell: Doorbell<Words>,
    news: [Sender<News>; Lane::ALL.len()],
    journal: Arc<Journal>,
}

impl Peers {
    pub fn new(
        orders: Orders,
        doorbell: Doorbell<Words>,
        news: [Sender<News>; 3],
        journal: Arc<Journal>,
    ) -> Self {
        Self { table: Mutex::default(), changed: Condvar::new(), orders, doorbell, news, journal }
    }

    /// The number of the peer at `address`, which is new unless the peer is known.
    pub fn insert(&self, address: &Address) -> PeerId {
        let Table { rows, by_name } = &mut *lock(&self.table);
        *by_name.entry(address.name).or_insert_with(|| {
            rows.push((*address, State::Idle));
            PeerId(rows.len() as u32 - 1)
        })
    }

    pub fn address(&self, peer: PeerId) -> Address {
        lock(&self.table).rows[peer.index()].0
    }

    pub fn orders(&self) -> &Orders {
        &self.orders
    }

    /// Rings for a peer that cannot reach the doorbell itself.
    pub fn ring_for(&self, peer: PeerId) {
        Lane::ALL.into_iter().for_each(|lane| self.doorbell.ring(lane, peer.bell_bit()));
    }

    /// The link to `peer`. The first call starts the handshake.
    pub fn link(&self, peer: PeerId) -> Result<Arc<Link>, Refusal> {
        let mut table = lock(&self.table);
        if let state @ State::Idle = &mut table.rows[peer.index()].1 {
            *state = State::Connecting;
            self.orders.connect(peer);
            let waits = |table: &mut Table| matches!(table.rows[peer.index()].1, State::Connecting);
            let outcome = self.changed.wait_timeout_while(table, FIRST_USE_WAIT, waits);
            table = outcome.unwrap_or_else(PoisonError::into_inner).0;
        }
        match &table.rows[peer.index()].1 {
            State::Linked(link) => Ok(Arc::clone(link)),
            State::Gone => Err(Refusal::Gone),
            State::Idle | State::Connecting => Err(Refusal::Full),
        }
    }

    /// Whether `peer` is neither linked nor gone.
    pub fn needs_handshake(&self, peer: PeerId) -> bool {
        matches!(lock(&self.table).rows[peer.index()].1, State::Idle | State::Connecting)
    }

    /// Whether `peer` was linked and has closed its node in order.
    pub fn has_closed(&self, peer: PeerId) -> bool {
        matches!(&lock(&self.table).rows[peer.index()].1, State::Linked(link) if link.has_closed())
    }

    pub fn set_linked(&self, peer: PeerId, link: Link) {
        let link = Arc::new(link);
        let mut table = lock(&self.table);
        table.rows[peer.index()].1 = State::Linked(Arc::clone(&link));
        self.journal.counts.add(Counter::Connections, u64::from(peer != PeerId::OWN));
        self.spread(table, &News::Linked(peer, link));
    }

    /// Stops kernel copies to and from `peer`, whose process may have ended.
    pub fn distrust(&self, peer: PeerId) {
        if let State::Linked(link) = &lock(&self.table).rows[peer.index()].1
            && let Some(copier) = link.copier()
        {
            copier.disable();
        }
    }

    /// Ends the dealings with `peer`: in order if there is no `error`. Only the first call counts.
    pub fn set_gone(&self, peer: PeerId, error: Option<Error>) {
        self.distrust(peer);
        let mut table = lock(&self.table);
        if !matches!(std::mem::replace(&mut table.rows[peer.index()].1, State::Gone), State::Gone) {
            self.journal.report(error.map_or(Event::Left(peer), |error| Event::Lost(peer, error)));
            self.spread(table, &News::Gone(peer));
        }
    }

    fn spread(&self, table: MutexGuard<'_, Table>, news: &News) {
        for lane in Lane::ALL {
            // A receiver that has been dropped needs no news.
            let _ = self.news[lane as usize].send(news.clone());
            self.doorbell.ring(lane, NEWS_BIT);
        }
        drop(table);
        self.changed.notify_all();
    }
}
