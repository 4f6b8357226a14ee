//! The queue by which other threads give the service thread work.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use rustix::event::{EventfdFlags, eventfd};

use crate::error::{Context, Error};
use crate::id::PeerId;
use crate::os::fork::PrivateFd;
use crate::os::scif::ScifEndpoint;

/// A request from another thread to the service thread.
pub enum Order {
    /// Start the handshake with this peer.
    Connect(PeerId),
    /// A dialling thread has finished its SCIF connect to this peer, with this outcome.
    Dialled(PeerId, Result<ScifEndpoint, Error>),
    /// Map the segment that has this index in the peer's arena directory.
    Map(PeerId, usize),
    /// Look for pages to collapse.
    Wake,
    Stop,
}

/// The sending end of the service thread's queue of requests. Any thread may use it, and no method blocks.
#[derive(Clone)]
pub struct Orders {
    queue: Sender<Order>,
    alarm: Arc<PrivateFd>,
}

/// The service thread's end of [`Orders`]. The eventfd `alarm` becomes readable when an order is queued.
pub struct Mailbox {
    queue: Receiver<Order>,
    pub alarm: Arc<PrivateFd>,
}

impl Orders {
    pub fn new() -> Result<(Self, Mailbox), Error> {
        let alarm = PrivateFd::open(|| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK));
        let alarm = Arc::new(alarm.trying_to("make an eventfd")?);
        let (sender, receiver) = unbounded();
        Ok((Self { queue: sender, alarm: alarm.clone() }, Mailbox { queue: receiver, alarm }))
    }

    pub fn connect(&self, peer: PeerId) {
        self.give(Order::Connect(peer));
    }

    pub fn dialled(&self, peer: PeerId, outcome: Result<ScifEndpoint, Error>) {
        self.give(Order::Dialled(peer, outcome));
    }

    pub fn wake(&self) {
        self.give(Order::Wake);
    }

    pub fn stop(&self) {
        self.give(Order::Stop);
    }

    /// Queues `order` and wakes the service thread. Errors are ignored, since they arise only once that thread has
    /// ended.
    fn give(&self, order: Order) {
        let _ = self.queue.send(order);
        let _ = rustix::io::write(&self.alarm, &1u64.to_ne_bytes());
    }
}

/// [`Orders`] for one peer's `ArenaView`, which can only ask the service thread to map a segment of that peer.
pub struct MapOrders {
    orders: Orders,
    peer: PeerId,
}

impl MapOrders {
    pub fn new(orders: Orders, peer: PeerId) -> Self {
        Self { orders, peer }
    }

    pub fn map(&self, index: usize) {
        self.orders.give(Order::Map(self.peer, index));
    }
}

impl Mailbox {
    pub fn take(&self) -> Vec<Order> {
        let _ = rustix::io::read(&self.alarm, &mut [0; 8]);
        self.queue.try_iter().collect()
    }
}
