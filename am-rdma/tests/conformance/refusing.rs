//! Wrappers that make a channel or an outlet refuse sends at random, so that every scenario exercises the retries.

use std::io;
use std::task::Waker;
use std::time::Duration;

use am_rdma::{Arrival, Channel};
use engine::{Direct, Outlet};
use shm::{PeerId, Refusal, Source};

pub struct Refusing<T> {
    inner: T,
    percent: u32,
    random: fastrand::Rng,
}

impl<T> Refusing<T> {
    pub fn new(inner: T, percent: u32, seed: u64) -> Self {
        Self { inner, percent, random: fastrand::Rng::with_seed(seed) }
    }

    fn refuses(&mut self) -> bool {
        self.random.u32(..100) < self.percent
    }
}

impl<C: Channel> Channel for Refusing<C> {
    fn address(&self) -> Vec<u8> {
        self.inner.address()
    }

    /// A limit below the default chunk size, so that long operations must be cut to fit the channel.
    fn largest_message(&self) -> usize {
        20_000
    }

    fn connect(&mut self, address: &[u8]) -> io::Result<u64> {
        self.inner.connect(address)
    }

    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()> {
        assert!(message.len() <= self.largest_message());
        if self.refuses() {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            self.inner.send(link, message)
        }
    }

    fn receive(&mut self) -> Option<Arrival> {
        self.inner.receive()
    }

    fn sleep(&mut self, timeout: Duration) {
        self.inner.sleep(timeout);
    }

    fn waker(&self) -> Waker {
        self.inner.waker()
    }
}

impl<O: Outlet> Outlet for Refusing<O> {
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        if self.refuses() { Err(Refusal::Full) } else { self.inner.try_send(to, kind, head, body) }
    }

    fn has_room(&mut self, to: PeerId, head: usize, body: usize) -> bool {
        self.inner.has_room(to, head, body)
    }

    fn flush(&mut self) -> bool {
        self.inner.flush()
    }

    fn direct(&mut self, peer: PeerId) -> Result<Direct<'_>, Refusal> {
        self.inner.direct(peer)
    }

    fn nudge(&mut self, peer: PeerId) {
        self.inner.nudge(peer);
    }

    fn forget(&mut self, peer: PeerId) {
        self.inner.forget(peer);
    }
}
