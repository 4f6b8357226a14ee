//! What a context runs over: shared memory, or a program's own channel.

mod channel;
mod in_process;
mod shared_memory;

use std::task::Waker;
use std::time::Duration;

use config::Settings;
use engine::Pipes;
use shm::PeerId;

pub(crate) use channel::wire_up;
pub use channel::{Arrival, Channel};
pub use in_process::InProcess;
pub use shared_memory::SharedMemory;

use crate::Error;

/// The part of a transport that carries no messages. It numbers its links from 1.
pub trait Transport: Send {
    /// What others connect to.
    fn address(&self) -> Vec<u8>;

    /// The link to `address`. Sends may be refused until it is up.
    fn connect(&mut self, address: &[u8]) -> Result<PeerId, Error>;

    /// Appends the links that have ended, and why. Their last messages may still be unread.
    fn take_departures(&mut self, departures: &mut Vec<(PeerId, Error)>);

    /// Sleeps until a message comes, [`Self::waker`] is or has been woken, or `timeout` has passed.
    fn sleep(&mut self, timeout: Duration);

    /// Ends a sleep.
    fn waker(&self) -> Waker;
}

/// A transport, taken apart for an engine.
pub struct Wiring<O, I> {
    /// Connects and sleeps.
    pub transport: Box<dyn Transport>,
    /// For requests.
    pub requests: Pipes<O, I>,
    /// For their replies.
    pub replies: Pipes<O, I>,
    /// The most bytes that a message takes after its header.
    pub largest_payload: usize,
    /// The caller's settings, within what the transport can do.
    pub settings: Settings,
}
