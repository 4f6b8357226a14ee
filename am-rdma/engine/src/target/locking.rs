//! Serving an atomic under its lock. Another process may hold that, and may be stopped or dead, so a target never waits
//! for it: the request is put off, and other work goes on.

use shm::{Message, PeerId};

use super::server::Server;
use crate::channel::Outlet;
use crate::host::Host;
use crate::place::Key;

/// A copy of a request whose lock was taken.
pub struct Postponed {
    pub from: PeerId,
    key: Key,
    tag: u8,
    bytes: Vec<u8>,
}

impl<O: Outlet, H: Host> Server<O, H> {
    /// Takes the lock of `key` for `request`, or else keeps that for later, behind any other under the same lock.
    #[inline(always)]
    pub(super) fn lock_or_postpone(&mut self, key: Key, request: Message<'_>) -> bool {
        let is_locked =
            self.postponed.iter().all(|earlier| earlier.key != key) && self.host.try_lock(key);
        if !is_locked {
            self.postpone(key, request);
        }
        is_locked
    }

    #[cold]
    fn postpone(&mut self, key: Key, Message { from, tag, bytes }: Message<'_>) {
        let mut copy = Vec::new();
        bytes.append_to(&mut copy);
        self.postponed.push(Postponed { from, key, tag, bytes: copy });
    }

    /// Takes the lock for a post, which cannot be put off because its credit says that it has been served. An origin
    /// posts only under a lock that no process but the target takes, and there its holder waits for nothing.
    pub(super) fn lock_for_post(&mut self, key: Key) {
        while !self.host.try_lock(key) {
            std::thread::yield_now();
        }
    }

    /// Tries the postponed requests again, and returns how many were served.
    #[cold]
    pub(super) fn serve_postponed(&mut self) -> usize {
        let requests = std::mem::take(&mut self.postponed);
        for Postponed { from, tag, bytes, .. } in &requests {
            // It was checked before it was put off.
            let _ = self.serve(Message { from: *from, tag: *tag, bytes: bytes.as_slice().into() });
        }
        requests.len() - self.postponed.len()
    }
}
