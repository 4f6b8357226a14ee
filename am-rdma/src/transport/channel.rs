//! A context over a program's own channel. Both lanes share it, told apart by a message's first byte.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use config::Settings;
use rustc_hash::FxHashMap;
use shm::{Malformed, Message, PeerId, Refusal, Source};

use super::{Transport, Wiring};
use crate::{Error, lock};
use engine::{Inlet, LONGEST_HEAD, Outlet, Pipes};

/// Carries whole messages, reliably and in order, over any number of two-way links. It gives each link a
/// number of its own choosing, and never uses that for another. Only [`Self::sleep`] may block,
/// and no method may use a [`Buffer`](crate::Buffer), since its caller may hold the locks.
///
/// Each context has one, from [`Builder::open_over`](crate::Builder::open_over).
pub trait Channel: Send + 'static {
    /// What other channels connect to. At most 256 bytes.
    fn address(&self) -> Vec<u8>;

    /// The longest message that it takes. At least 1024 bytes, and the same at both ends of a link.
    fn largest_message(&self) -> usize;

    /// A link to the channel at `address`, new or old. It may refuse sends until it is up.
    fn connect(&mut self, address: &[u8]) -> io::Result<u64>;

    /// Sends all of `message` or nothing. [`io::ErrorKind::WouldBlock`] refuses it for now, which a
    /// channel may do at any time. Any other error ends the link.
    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()>;

    /// The next thing that has come over any link, including those that others made.
    fn receive(&mut self) -> Option<Arrival>;

    /// Sleeps until something arrives, [`Self::waker`] is woken or has been since the last sleep, or
    /// `timeout` has passed. It may return early; the default does so after a millisecond.
    fn sleep(&mut self, timeout: Duration) {
        std::thread::sleep(timeout.min(Duration::from_millis(1)));
    }

    /// Ends a sleep from another thread.
    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }
}

/// What a [`Channel`] receives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// A message came over this link.
    Message(u64, Vec<u8>),
    /// This link has ended, and all its messages have been received.
    Closed(u64),
}

const SMALLEST_LIMIT: usize = 1024;
const LONGEST_ADDRESS: usize = 256;
/// Set in the first byte of a reply, beside its kind.
const REPLY: u8 = 0x80;
/// The most that one poll takes from the channel.
const BATCH: usize = 64;

struct Hub {
    channel: Box<dyn Channel>,
    ids: FxHashMap<u64, PeerId>,
    /// The channel's number for each of ours from 1 on, until that link ends.
    links: Vec<Option<u64>>,
    /// Requests and replies that have been received and not yet delivered.
    lanes: [VecDeque<(PeerId, Vec<u8>)>; 2],
    departures: Vec<(PeerId, Error)>,
    outgoing: Vec<u8>,
}

impl Hub {
    fn id(&mut self, link: u64) -> PeerId {
        *self.ids.entry(link).or_insert_with(|| {
            self.links.push(Some(link));
            PeerId(self.links.len() as u32)
        })
    }

    fn link(&mut self, id: PeerId) -> &mut Option<u64> {
        &mut self.links[id.index() - 1]
    }

    fn end(&mut self, id: PeerId, why: String) {
        if self.link(id).take().is_some() {
            self.departures.push((id, Error::Gone(why)));
        }
    }

    /// Returns whether anything came.
    fn receive(&mut self) -> bool {
        match self.channel.receive() {
            Some(Arrival::Message(link, bytes)) => {
                let id = self.id(link);
                match bytes.first().filter(|_| self.link(id).is_some()) {
                    Some(first) => {
                        self.lanes[usize::from(first & REPLY != 0)].push_back((id, bytes))
                    }
                    None => self.end(id, "it sent an empty message".into()),
                }
            }
            Some(Arrival::Closed(link)) => {
                let id = self.id(link);
                self.end(id, "its channel closed".into());
            }
            None => return false,
        }
        true
    }
}

/// One end of one lane, or the transport.
#[derive(Clone)]
pub struct End {
    hub: Arc<Mutex<Hub>>,
    is_replies: bool,
}

pub fn wire_up(channel: impl Channel, settings: &Settings) -> Result<Wiring<End, End>, Error> {
    let largest = channel.largest_message();
    if largest < SMALLEST_LIMIT || channel.address().len() > LONGEST_ADDRESS {
        return Err(Error::Invalid(format!(
            "a channel must take messages of {SMALLEST_LIMIT} bytes, and have an address of at most \
             {LONGEST_ADDRESS}"
        )));
    }
    let (ids, links, lanes, departures, outgoing) = Default::default();
    let hub = Hub { channel: Box::new(channel), ids, links, lanes, departures, outgoing };
    let hub = Arc::new(Mutex::new(hub));
    let end = |is_replies| End { hub: Arc::clone(&hub), is_replies };
    let pipes = |is_replies| Pipes { outlet: end(is_replies), inlet: end(is_replies) };
    let largest_payload = config::MAX_PAYLOAD.min(largest - 1 - LONGEST_HEAD);
    let chunk_size = settings.chunk_size.min(largest_payload);
    Ok(Wiring {
        transport: Box::new(end(false)),
        requests: pipes(false),
        replies: pipes(true),
        largest_payload,
        settings: Settings { chunk_size, ..settings.clone() },
    })
}

impl Transport for End {
    fn address(&self) -> Vec<u8> {
        lock(&self.hub).channel.address()
    }

    fn connect(&mut self, address: &[u8]) -> Result<PeerId, Error> {
        let mut hub = lock(&self.hub);
        let link = hub.channel.connect(address);
        link.map(|link| hub.id(link)).map_err(|error| Error::Unreachable(error.to_string()))
    }

    fn take_departures(&mut self, departures: &mut Vec<(PeerId, Error)>) {
        departures.append(&mut lock(&self.hub).departures);
    }

    fn sleep(&mut self, timeout: Duration) {
        lock(&self.hub).channel.sleep(timeout);
    }

    fn waker(&self) -> Waker {
        lock(&self.hub).channel.waker()
    }
}

impl Outlet for End {
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        let hub = &mut *lock(&self.hub);
        let link = hub.link(to).ok_or(Refusal::Gone)?;
        hub.outgoing.clear();
        hub.outgoing.push(if self.is_replies { kind | REPLY } else { kind });
        hub.outgoing.extend_from_slice(head);
        body.append_to(&mut hub.outgoing);
        match hub.channel.send(link, &hub.outgoing) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Refusal::Full),
            Err(error) => {
                // What the peer sent before it closed still counts.
                while hub.link(to).is_some() && hub.receive() {}
                hub.end(to, error.to_string());
                Err(Refusal::Gone)
            }
        }
    }
}

impl Inlet for End {
    fn poll(&mut self, mut deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        let mut hub = lock(&self.hub);
        let received = (0..BATCH).take_while(|_| hub.receive()).count();
        let lane = &mut hub.lanes[usize::from(self.is_replies)];
        let messages: Vec<_> = lane.drain(..lane.len().min(BATCH)).collect();
        drop(hub);
        let mut rejected = Vec::new();
        for (from, bytes) in &messages {
            let message = Message { from: *from, tag: bytes[0] & !REPLY, bytes: bytes[1..].into() };
            if !rejected.contains(from)
                && let Err(what) = deliver(message)
            {
                let mut hub = lock(&self.hub);
                hub.lanes.iter_mut().for_each(|lane| lane.retain(|(sender, _)| sender != from));
                hub.end(*from, format!("it sent {what}"));
                rejected.push(*from);
            }
        }
        received + messages.len()
    }
}
