//! Runs a context over a program's [`Channel`]. Requests and replies share it, and a message's first byte says which it
//! is.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use config::Settings;
use engine::{Inlet, LONGEST_HEAD, Outlet, Pipes};
use policy::tuning;
use rustc_hash::FxHashMap;
use shm::{Malformed, Message, PeerId, Refusal, Source, lock};

use super::channel::{Arrival, Channel};
use super::wiring::{Transport, Wiring};
use crate::Error;

/// The least value of [`Channel::largest_message`] that is accepted.
const SMALLEST_LIMIT: usize = 1024;
const LONGEST_ADDRESS: usize = 256;
/// This bit is set in the first byte of a reply. The other bits hold the message's kind.
const REPLY: u8 = 0x80;

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Requests,
    Replies,
}

/// The channel, with the state that all its [`End`]s share.
struct Hub {
    channel: Box<dyn Channel>,
    /// The engine's id for each of the channel's link numbers.
    ids: FxHashMap<u64, PeerId>,
    /// The channel's link number for each id from 1 on, or `None` once that link has ended.
    links: Vec<Option<u64>>,
    /// The messages that have been received and not yet delivered, indexed by [`Lane`].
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

    /// Takes one arrival from the channel, and queues it in its lane or ends its link. Returns false if there was none.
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

/// A handle on the [`Hub`], which serves as the outlet or the inlet of one lane, or as the [`Transport`].
#[derive(Clone)]
pub struct End {
    hub: Arc<Mutex<Hub>>,
    lane: Lane,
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
    let end = |lane| End { hub: Arc::clone(&hub), lane };
    let pipes = |lane| Pipes { outlet: end(lane), inlet: end(lane) };
    let largest_payload = config::MAX_PAYLOAD.min(largest - 1 - LONGEST_HEAD);
    let chunk_size = settings.chunk_size.min(largest_payload);
    Ok(Wiring {
        transport: Box::new(end(Lane::Requests)),
        requests: pipes(Lane::Requests),
        replies: pipes(Lane::Replies),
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
        hub.outgoing.push(if self.lane == Lane::Replies { kind | REPLY } else { kind });
        hub.outgoing.extend_from_slice(head);
        body.append_to(&mut hub.outgoing);
        match hub.channel.send(link, &hub.outgoing) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Refusal::Full),
            Err(error) => {
                // Receive what the peer sent before it closed, since messages on an ended link are dropped.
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
        let received = (0..tuning::CHANNEL_MESSAGES_PER_POLL).take_while(|_| hub.receive()).count();
        let lane = &mut hub.lanes[self.lane as usize];
        let messages: Vec<_> =
            lane.drain(..lane.len().min(tuning::CHANNEL_MESSAGES_PER_POLL)).collect();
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
