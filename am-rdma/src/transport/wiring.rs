//! What every transport hands to a context: the two lanes for the engine, and a [`Transport`] for all else.

use std::task::Waker;
use std::time::Duration;

use config::Settings;
use engine::Pipes;
use shm::PeerId;

use crate::Error;

/// The part of a transport that connects and sleeps. It numbers its links from 1, since 0 is [`PeerId::OWN`].
pub trait Transport: Send {
    /// The address that peers pass to [`Self::connect`].
    fn address(&self) -> Vec<u8>;

    /// Returns the link to `address`, and starts to connect it if it is new. Sends may be refused until it is up.
    fn connect(&mut self, address: &[u8]) -> Result<PeerId, Error>;

    /// Appends the links that have ended, and why. Their last messages may still be unread.
    fn take_departures(&mut self, departures: &mut Vec<(PeerId, Error)>);

    /// Sleeps until a message comes, [`Self::waker`] is or has been woken, or `timeout` has passed.
    fn sleep(&mut self, timeout: Duration);

    /// A waker by which another thread ends [`Self::sleep`].
    fn waker(&self) -> Waker;
}

/// An opened transport, split into the parts that a context hands to its origin and its target.
pub struct Wiring<O, I> {
    /// The part that connects and sleeps.
    pub transport: Box<dyn Transport>,
    /// The lane that the origin writes and the target reads.
    pub requests: Pipes<O, I>,
    /// The lane that the target writes and the origin reads.
    pub replies: Pipes<O, I>,
    /// The most bytes that a message takes after its header.
    pub largest_payload: usize,
    /// The caller's settings, with `chunk_size` lowered to what the transport can carry.
    pub settings: Settings,
}
