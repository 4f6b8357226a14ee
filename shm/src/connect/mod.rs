//! Connecting pairs, and noticing that they have parted. That runs on the service thread.

mod greeting;
mod handshake;
mod named_file;
pub mod segments;
mod service;
pub mod socket;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use rustix::event::{EventfdFlags, eventfd};

pub use greeting::Local;
pub use named_file::NamedFile;
pub use service::Service;

use crate::PeerId;
use crate::error::{Context, Error};
use crate::os::fork::PrivateFd;
use crate::os::scif::ScifEndpoint;

/// What the service thread runs when it is nudged. It returns whether to run it again.
pub type Hook = Box<dyn Fn() -> bool + Send + Sync>;

enum Order {
    Connect(PeerId),
    Dialled(PeerId, Result<ScifEndpoint, Error>),
    /// With the index of a segment in that peer's directory.
    Map(PeerId, usize),
    Stop,
}

/// How other threads tell the service thread what to do.
#[derive(Clone)]
pub struct Orders {
    queue: Sender<Order>,
    alarm: Arc<PrivateFd>,
}

/// The service thread's end of [`Orders`].
pub struct Mailbox {
    queue: Receiver<Order>,
    alarm: Arc<PrivateFd>,
}

impl Orders {
    pub fn new() -> Result<(Self, Mailbox), Error> {
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let alarm: Arc<PrivateFd> = Arc::new(alarm.trying_to("make an eventfd")?.into());
        let (sender, receiver) = unbounded();
        Ok((Self { queue: sender, alarm: alarm.clone() }, Mailbox { queue: receiver, alarm }))
    }

    pub fn connect(&self, peer: PeerId) {
        self.give(Order::Connect(peer));
    }

    fn dialled(&self, peer: PeerId, outcome: Result<ScifEndpoint, Error>) {
        self.give(Order::Dialled(peer, outcome));
    }

    pub fn stop(&self) {
        self.give(Order::Stop);
    }

    /// Both steps fail only once the thread has ended, when orders no longer matter.
    fn give(&self, order: Order) {
        let _ = self.queue.send(order);
        let _ = rustix::io::write(&self.alarm, &1u64.to_ne_bytes());
    }
}

/// How any thread has the service thread map a segment of one peer's arena.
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
    fn take(&self) -> Vec<Order> {
        let _ = rustix::io::read(&self.alarm, &mut [0; 8]);
        self.queue.try_iter().collect()
    }
}
