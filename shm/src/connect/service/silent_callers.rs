//! The bound on connections that have been accepted and have not greeted.
//!
//! Real peers are among them in a wide job: nobody can greet while the user has as many descriptors in flight as
//! `ulimit -n` allows. One whose send fails calls again. One whose greeting is sent and never read would take the
//! hang-up for our death, so a Unix socket is made to refuse packets before it is read for the last time.

use rustix::event::epoll::{self, EventData, EventFlags};

use super::{Medium, Service};
use crate::connect::socket;
use crate::error::{Context, Error};

pub const MOST_SILENT: usize = 128;

impl Service {
    /// Drops the oldest beyond the bound. No event may be left to handle: reading a socket that refuses packets, with
    /// none queued, looks like a hang-up.
    pub(super) fn drop_silent_callers(&mut self) -> Result<(), Error> {
        while let Some(key) = self.surplus_caller() {
            if let Medium::Unix(socket, _) = &self.connections[&key].medium {
                // It will always count as readable. A real hang-up is reported unasked.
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
