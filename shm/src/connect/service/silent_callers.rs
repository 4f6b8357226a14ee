//! Limiting the silent callers: connections that have been accepted but have not sent a greeting.
//!
//! In a large job real peers are among them, since nobody can greet while the user has as many descriptors in flight as
//! `ulimit -n` allows. A dropped caller whose send fails connects again. But one whose greeting was sent and never read
//! would take the hang-up for our death, so a Unix socket is made to refuse packets before its last read.

use rustix::event::epoll::{self, EventData, EventFlags};

use super::{Medium, Service};
use crate::error::{Context, Error};
use crate::os::socket;

/// The most silent callers that are kept, since each holds a descriptor.
pub const MOST_SILENT: usize = 128;

impl Service {
    /// Drops the oldest silent callers beyond `MOST_SILENT`. Call this only after all `epoll` events have been handled,
    /// since a later read of an empty socket that refuses packets would look like a hang-up.
    pub(super) fn drop_silent_callers(&mut self) -> Result<(), Error> {
        while let Some(key) = self.surplus_caller() {
            if let Medium::Unix(socket, _) = &self.connections[&key].medium {
                // A socket that refuses packets is always readable, so stop polling for that. `epoll` still reports a
                // real hang-up.
                epoll::modify(&self.epoll, socket, EventData::new_u64(key), EventFlags::empty())
                    .and_then(|()| socket::refuse_packets(socket))
                    .trying_to("drop a silent caller")?;
            }
            self.read(key)?;
            if self.connections.get(&key).is_some_and(|connection| connection.peer.is_none()) {
                self.close(key);
            }
        }
        Ok(())
    }

    fn surplus_caller(&self) -> Option<u64> {
        let silent = || self.connections.iter().filter(|(_, connection)| connection.peer.is_none());
        let is_over = self.connections.len() > MOST_SILENT && silent().count() > MOST_SILENT;
        is_over.then(|| silent().map(|(key, _)| *key).min())?
    }
}
