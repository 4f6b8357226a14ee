//! [`Channel`], the trait by which a program supplies its own transport.

use std::io;
use std::task::Waker;
use std::time::Duration;

/// A transport that carries whole messages, reliably and in order, over any number of two-way links. The channel
/// chooses a number for each link, and must never reuse it. Only [`Self::sleep`] may block. No method may use a
/// [`Buffer`](crate::Buffer), since its caller may hold that buffer's locks.
///
/// Each context has its own channel, from [`Builder::open_over`](crate::Builder::open_over).
pub trait Channel: Send + 'static {
    /// The address that other channels pass to [`Self::connect`]. It may have at most 256 bytes.
    fn address(&self) -> Vec<u8>;

    /// The longest message that [`Self::send`] takes. It must be at least 1024 bytes, and the same at both ends of a
    /// link.
    fn largest_message(&self) -> usize;

    /// Returns the number of a new or existing link to the channel at `address`. The link may refuse sends until it is
    /// up.
    fn connect(&mut self, address: &[u8]) -> io::Result<u64>;

    /// Sends all of `message` or nothing. [`io::ErrorKind::WouldBlock`] refuses it for now, which a
    /// channel may do at any time. Any other error ends the link.
    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()>;

    /// The next message or closing on any link, including the links that other channels made to this one.
    fn receive(&mut self) -> Option<Arrival>;

    /// Sleeps until something arrives, [`Self::waker`] is woken, or `timeout` has passed. A wake-up since the last
    /// sleep must also end it. It may return early, and the default does so after a millisecond.
    fn sleep(&mut self, timeout: Duration) {
        std::thread::sleep(timeout.min(Duration::from_millis(1)));
    }

    /// A waker by which another thread ends [`Self::sleep`]. The default does nothing.
    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }
}

/// What a [`Channel`] receives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// A message has come over the link with this number.
    Message(u64, Vec<u8>),
    /// The link with this number has ended, and all its messages have been received.
    Closed(u64),
}
