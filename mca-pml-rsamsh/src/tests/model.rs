//! A plain model of MPI's matching and ordering, which judges the history of a run.
//!
//! Which sender a receive from any source gets is a race. But once the sender is known, MPI leaves no choice: taken
//! in the order of their posting, receives each get that sender's oldest matching message that is left.

use opal::pml::request::Status;
use opal_sys::RSAMSH_ERR_TRUNCATE;

use super::stand_ins::End;

/// Where a message goes, by the ranks of its communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub context: u32,
    pub from: i32,
    pub to: i32,
    pub tag: i32,
}

/// What the rank `to` asks for. `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub context: u32,
    pub from: Option<i32>,
    pub to: i32,
    pub tag: Option<i32>,
}

impl Pattern {
    /// `MPI_ANY_TAG` leaves negative tags alone, since Open MPI's collectives use them.
    pub fn matches(self, message: Address) -> bool {
        (self.context, self.to) == (message.context, message.to)
            && self.from.is_none_or(|from| from == message.from)
            && self.tag.map_or(message.tag >= 0, |tag| tag == message.tag)
    }

    /// The address of the message that `status` describes.
    fn reported(self, status: Status) -> Address {
        Address { context: self.context, from: status.MPI_SOURCE, to: self.to, tag: status.MPI_TAG }
    }
}

pub struct Sent {
    pub address: Address,
    pub data: Vec<u8>,
    pub is_synchronous: bool,
    /// Its sender may call `MPI_Cancel` on it.
    pub is_cancellable: bool,
    pub end: Option<End>,
}

/// A receive, or a probe that has found a message.
pub struct Query {
    pub pattern: Pattern,
    /// The step at which it was posted.
    pub at: u64,
    /// The size of a receive's buffer. A probe has none.
    pub capacity: Option<usize>,
    /// The bytes that the buffer held when the rank first saw the receive complete.
    pub data: Vec<u8>,
    pub end: Option<End>,
}

/// All sends and queries of a run, each in the order of their calls.
#[derive(Default)]
pub struct History {
    pub sends: Vec<Sent>,
    pub queries: Vec<Query>,
}

/// The step at which a request ended as cancelled, if it did.
fn cancelled_at(end: Option<End>) -> Option<u64> {
    end.filter(|end| end.status._cancelled != 0).map(|end| end.at)
}

impl History {
    /// Whether a message with this address is on its way that no cancel and no receive so far can take. A rank may
    /// block on such a message.
    pub fn is_sure_to_come(&self, address: Address) -> bool {
        let may_take = |query: &&Query| match query.end {
            _ if query.capacity.is_none() || cancelled_at(query.end).is_some() => false,
            Some(end) => query.pattern.reported(end.status) == address,
            None => query.pattern.matches(address),
        };
        let sure = self.sends.iter().filter(|sent| sent.address == address && !sent.is_cancellable);
        sure.count() > self.queries.iter().filter(may_take).count()
    }

    /// Panics unless MPI allows this history, and every message was either received or cancelled.
    pub fn check(&self) {
        let mut unreceived = Vec::from_iter(&self.sends);
        for (number, query) in self.queries.iter().enumerate() {
            let End { status, at: ended_at } = query.end.expect("a receive has not ended");
            if status._cancelled != 0 {
                continue;
            }
            let address = query.pattern.reported(status);
            let name = format!("query {number} ({:?}), which got {address:?},", query.pattern);
            // A probe may see a message that is cancelled later. A receive must never get one.
            let is_next = |sent: &&Sent| {
                let is_seen_in_time = |cancelled_at| {
                    query.capacity.is_none()
                        && cancelled_at >= query.at
                        && (sent.address, sent.data.len()) == (address, status._ucount)
                };
                sent.address.from == address.from
                    && query.pattern.matches(sent.address)
                    && cancelled_at(sent.end).is_none_or(is_seen_in_time)
            };
            let at = unreceived.iter().position(is_next);
            let at = at.unwrap_or_else(|| panic!("{name} has no message left to get"));
            let Sent { data, end, .. } = unreceived[at];
            let len = query.capacity.map_or(data.len(), |capacity| capacity.min(data.len()));
            let error = if len < data.len() { RSAMSH_ERR_TRUNCATE } else { 0 };
            assert_eq!(
                (address, status._ucount, status.MPI_ERROR),
                (unreceived[at].address, len, error),
                "{name} does not report the oldest message"
            );
            if query.capacity.is_none() {
                continue;
            }
            assert!(query.data == data[..len], "{name} holds wrong bytes");
            assert!(
                !unreceived.remove(at).is_synchronous || end.is_some_and(|end| end.at >= query.at),
                "{name} was posted after its synchronous send had ended"
            );
            let is_passed_over = |older: &Query| {
                older.pattern.matches(address) && cancelled_at(older.end) > Some(ended_at)
            };
            assert!(
                !self.queries[..number].iter().any(is_passed_over),
                "{name} overtook an older receive"
            );
        }
        for sent in unreceived {
            assert!(cancelled_at(sent.end).is_some(), "the message {:?} is lost", sent.address);
        }
    }
}
