//! The table of peers, which the service thread and the lanes share. No fast path comes here.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use config::{Counter, Lane};
use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::address::Address;
use crate::error::Error;
use crate::id::{NEWS_BIT, PeerId};
use crate::journal::{Event, Journal};
use crate::layout::Home;
use crate::nonce::Nonce;
use crate::orders::Orders;
use crate::os::region::Words;
use crate::sync::doorbell::Doorbell;
use crate::sync::waiters::{Seat, Seats};
use crate::{Link, Refusal, lock};

/// How long after a first contact messages wait for the handshake before they are queued instead. So a
/// program that sends and then computes is not late, and few handshakes are under way at once.
const FIRST_USE_WAIT: Duration = Duration::from_millis(50);

/// What the receivers are told.
#[derive(Clone)]
pub enum News {
    Linked(PeerId, Arc<Link>),
    Gone(PeerId),
}

enum State {
    Idle,
    /// With when the first contact was made.
    Connecting(Instant),
    Linked(Arc<Link>),
    Gone,
}

#[derive(Default)]
struct Table {
    rows: Vec<(Address, State)>,
    by_name: HashMap<Nonce, PeerId>,
    /// The receiver of each open lane.
    receivers: Vec<(Lane, Sender<News>)>,
}

pub struct Peers {
    table: Mutex<Table>,
    changed: Condvar,
    orders: Orders,
    doorbell: Doorbell<Words>,
    journal: Arc<Journal>,
}

impl Peers {
    pub fn new(orders: Orders, doorbell: Doorbell<Words>, journal: Arc<Journal>) -> Self {
        Self { table: Mutex::default(), changed: Condvar::new(), orders, doorbell, journal }
    }

    /// The number of the peer at `address`, which is new unless the peer is known.
    pub fn insert(&self, address: &Address) -> PeerId {
        let Table { rows, by_name, .. } = &mut *lock(&self.table);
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

    pub fn doorbell(&self) -> &Doorbell<Words> {
        &self.doorbell
    }

    /// The news for the receiver of a lane that opens now, starting with the links that are there.
    pub fn subscribe(&self, lane: Lane) -> Receiver<News> {
        let (mut table, (sender, receiver), mut bits) = (lock(&self.table), unbounded(), NEWS_BIT);
        assert!(table.receivers.iter().all(|(open, _)| *open != lane), "a lane has one user");
        for (peer, (_, state)) in (0..).map(PeerId).zip(&table.rows) {
            if let State::Linked(link) = state {
                sender.send(News::Linked(peer, Arc::clone(link))).expect("the receiver is here");
                // What a peer across a bus announced went to the lanes that were open then.
                bits |= link.dma().map_or(0, |_| peer.bell_bit());
            }
        }
        table.receivers.push((lane, sender));
        self.doorbell.notify(lane, bits);
        receiver
    }

    /// Sets the bit of a peer that cannot reach the doorbell itself.
    pub fn notify_for(&self, peer: PeerId) {
        lock(&self.table)
            .receivers
            .iter()
            .for_each(|(lane, _)| self.doorbell.notify(*lane, peer.bell_bit()));
    }

    fn begin_handshake(&self, peer: PeerId, state: &mut State) {
        if let State::Idle = state {
            *state = State::Connecting(Instant::now());
            self.orders.connect(peer);
        }
    }

    /// The table, with the handshake with `peer` started.
    fn contact(&self, peer: PeerId) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.table);
        self.begin_handshake(peer, &mut table.rows[peer.index()].1);
        table
    }

    /// Every thread waits for a handshake that is young, or one could send much ahead of another.
    pub fn connect(&self, peer: PeerId) {
        let table = self.contact(peer);
        if let State::Connecting(since) = table.rows[peer.index()].1 {
            let waits =
                |table: &mut Table| matches!(table.rows[peer.index()].1, State::Connecting(_));
            drop(self.changed.wait_timeout_while(
                table,
                FIRST_USE_WAIT.saturating_sub(since.elapsed()),
                waits,
            ));
        }
    }

    /// The link to `peer`, if it is there yet.
    pub fn link(&self, peer: PeerId) -> Result<Arc<Link>, Refusal> {
        match &self.contact(peer).rows[peer.index()].1 {
            State::Linked(link) => Ok(Arc::clone(link)),
            State::Gone => Err(Refusal::Gone),
            State::Idle | State::Connecting(_) => Err(Refusal::Full),
        }
    }

    /// How many there are, with the node itself.
    pub fn count(&self) -> usize {
        lock(&self.table).rows.len()
    }

    /// Ends the sleep of the peers in these seats, or else their next one. Where there is no link yet, the news of
    /// that will.
    #[cold]
    pub fn wake(&self, seats: &Seats) {
        let mut links = Vec::new();
        for (peer, (address, state)) in (0..).map(PeerId).zip(&mut lock(&self.table).rows) {
            match state {
                _ if !seats.contains(Seat::of(address.label())) => {}
                State::Linked(link) => links.push(Arc::clone(link)),
                _ => self.begin_handshake(peer, state),
            }
        }
        // A peer that is woken may take this core, so the table must not be locked by then.
        links.iter().for_each(|link| link.wake());
    }

    /// Whether another process that is linked has last polled in vain on `core`.
    pub fn has_any_on(&self, core: usize) -> bool {
        lock(&self.table).rows.iter().skip(1).any(|(_, state)| {
            matches!(state, State::Linked(link) if link.home().and_then(Home::core) == Some(core))
        })
    }

    /// Whether `peer` is neither linked nor gone.
    pub fn needs_handshake(&self, peer: PeerId) -> bool {
        matches!(lock(&self.table).rows[peer.index()].1, State::Idle | State::Connecting(_))
    }

    /// Whether `peer` shares our memory, and both sides have finished the handshake.
    pub fn is_linked_both_ways(&self, peer: PeerId) -> bool {
        matches!(&lock(&self.table).rows[peer.index()].1, State::Linked(link) if link.inbox.is_linked())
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
        for (lane, receiver) in &table.receivers {
            // A receiver that has been dropped needs no news.
            let _ = receiver.send(news.clone());
            self.doorbell.notify(*lane, NEWS_BIT);
        }
        drop(table);
        self.changed.notify_all();
    }
}
