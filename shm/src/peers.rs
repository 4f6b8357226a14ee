//! The table of peers and of the state of their connections, which the service thread and the lanes share. It is behind
//! a mutex, since no fast path uses it.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use config::{Counter, Lane};
use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::address::Address;
use crate::error::Error;
use crate::id::{NEWS_BIT, PeerId};
use crate::journal::{Event, Journal};
use crate::nonce::Nonce;
use crate::orders::Orders;
use crate::os::region::Words;
use crate::sync::doorbell::Doorbell;
use crate::sync::waiters::{Seat, Seats};
use crate::{Link, Refusal, lock};

/// How long after the start of a handshake a send waits for its end, before the message is queued instead. Waiting gets
/// the message out even if the program computes next, and limits how many handshakes run at once.
const FIRST_USE_WAIT: Duration = Duration::from_millis(50);

/// A change among the peers, which each lane's receiver must learn of to add or retire that peer's ring.
#[derive(Clone)]
pub enum News {
    Linked(PeerId, Arc<Link>),
    Gone(PeerId),
}

enum State {
    /// The peer has been added but not used, so no handshake has started.
    Idle,
    /// The handshake has been under way since this time.
    Connecting(Instant),
    Linked(Arc<Link>),
    Gone,
}

#[derive(Default)]
struct Table {
    /// The address and state of each peer, indexed by [`PeerId`].
    rows: Vec<(Address, State)>,
    by_name: HashMap<Nonce, PeerId>,
    /// The channel for [`News`] to the receiver of each open lane.
    receivers: Vec<(Lane, Sender<News>)>,
}

pub struct Peers {
    table: Mutex<Table>,
    /// Signalled when a peer becomes linked or gone, which ends the wait in [`Self::connect`].
    changed: Condvar,
    orders: Orders,
    doorbell: Doorbell<Words>,
    journal: Arc<Journal>,
}

impl Peers {
    pub fn new(orders: Orders, doorbell: Doorbell<Words>, journal: Arc<Journal>) -> Self {
        Self { table: Mutex::default(), changed: Condvar::new(), orders, doorbell, journal }
    }

    /// The number of the peer at `address`. An unknown peer gets the next free number.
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

    /// Opens the channel of [`News`] for the receiver of `lane`. It starts with the links that already exist, since a
    /// lane may open at any time.
    pub fn subscribe(&self, lane: Lane) -> Receiver<News> {
        let (mut table, (sender, receiver), mut bits) = (lock(&self.table), unbounded(), NEWS_BIT);
        assert!(table.receivers.iter().all(|(open, _)| *open != lane), "a lane was opened twice");
        for (peer, (_, state)) in (0..).map(PeerId).zip(&table.rows) {
            if let State::Linked(link) = state {
                sender.send(News::Linked(peer, Arc::clone(link))).expect(
                    "a lane's channel for new peers closed while the lane was being opened",
                );
                // A SCIF peer's earlier notifications went only to the lanes that were open then, so its
                // bit is set in case it has already written to this lane.
                bits |= link.dma().map_or(0, |_| peer.bell_bit());
            }
        }
        table.receivers.push((lane, sender));
        self.doorbell.notify(lane, bits);
        receiver
    }

    /// Rings the doorbell of every open lane on behalf of a SCIF peer, which cannot reach the doorbell and does not say
    /// which lane it wrote to.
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

    /// Locks the table, and starts the handshake with `peer` if this is its first use.
    fn contact(&self, peer: PeerId) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.table);
        self.begin_handshake(peer, &mut table.rows[peer.index()].1);
        table
    }

    /// Starts the handshake with `peer`, and waits until it ends or is `FIRST_USE_WAIT` old. Every thread waits, and
    /// not only the first, or one thread could send far ahead of another.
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

    /// The link to `peer`, or [`Refusal::Full`] while the handshake runs, which this call starts if need be.
    pub fn link(&self, peer: PeerId) -> Result<Arc<Link>, Refusal> {
        match &self.contact(peer).rows[peer.index()].1 {
            State::Linked(link) => Ok(Arc::clone(link)),
            State::Gone => Err(Refusal::Gone),
            State::Idle | State::Connecting(_) => Err(Refusal::Full),
        }
    }

    /// How many peers have been added, counting the node itself and peers that have gone.
    pub fn count(&self) -> usize {
        lock(&self.table).rows.len()
    }

    /// Wakes the peers that have these `seats`. For a peer with no link yet it starts the handshake, whose end rings
    /// that peer's doorbell.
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
        // The wake-ups come after the table is unlocked, since a woken peer may take this core while other threads need
        // the table.
        links.iter().for_each(|link| link.wake());
    }

    /// Calls `visit` for each linked peer, other than the node itself in row 0, with the table locked.
    pub fn for_each_link(&self, mut visit: impl FnMut(PeerId, &Link)) {
        for (peer, (_, state)) in (0..).map(PeerId).zip(&lock(&self.table).rows).skip(1) {
            if let State::Linked(link) = state {
                visit(peer, link);
            }
        }
    }

    /// Whether `peer` is neither linked nor gone, so that a handshake with it may still start or go on.
    pub fn needs_handshake(&self, peer: PeerId) -> bool {
        matches!(lock(&self.table).rows[peer.index()].1, State::Idle | State::Connecting(_))
    }

    /// Whether both sides have finished a handshake in shared memory. After that, a closed socket does not mean that
    /// `peer` has died.
    pub fn is_linked_both_ways(&self, peer: PeerId) -> bool {
        matches!(&lock(&self.table).rows[peer.index()].1, State::Linked(link) if link.inbox.is_linked())
    }

    /// Whether `peer` is linked and has marked its node as closed, which tells an orderly exit from a crash.
    pub fn has_closed(&self, peer: PeerId) -> bool {
        matches!(&lock(&self.table).rows[peer.index()].1, State::Linked(link) if link.has_closed())
    }

    /// Stores the link from a finished handshake, and announces it to all receivers.
    pub fn set_linked(&self, peer: PeerId, link: Link) {
        let link = Arc::new(link);
        let mut table = lock(&self.table);
        table.rows[peer.index()].1 = State::Linked(Arc::clone(&link));
        self.journal.counts.add(Counter::Connections, u64::from(peer != PeerId::OWN));
        self.announce(table, &News::Linked(peer, link));
    }

    /// Stops single copy to and from `peer`, whose process may have ended, since its id could pass to another process.
    pub fn distrust(&self, peer: PeerId) {
        if let State::Linked(link) = &lock(&self.table).rows[peer.index()].1
            && let Some(copier) = link.copier()
        {
            copier.disable();
        }
    }

    /// Marks `peer` as gone, and reports it as lost with `error`, or else as having left in order. Only the first call
    /// for a peer reports anything.
    pub fn set_gone(&self, peer: PeerId, error: Option<Error>) {
        self.distrust(peer);
        let mut table = lock(&self.table);
        if !matches!(std::mem::replace(&mut table.rows[peer.index()].1, State::Gone), State::Gone) {
            self.journal.report(error.map_or(Event::Left(peer), |error| Event::Lost(peer, error)));
            self.announce(table, &News::Gone(peer));
        }
    }

    /// Sends `news` to every lane's receiver, rings their doorbells, and wakes the threads in [`Self::connect`].
    fn announce(&self, table: MutexGuard<'_, Table>, news: &News) {
        for (lane, receiver) in &table.receivers {
            // The send fails only if the lane's receiver has been dropped, and then nobody needs the news.
            let _ = receiver.send(news.clone());
            self.doorbell.notify(*lane, NEWS_BIT);
        }
        drop(table);
        self.changed.notify_all();
    }
}
