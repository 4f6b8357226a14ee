//! Takes the lock that guards an atomic. Another process may hold that lock, and may be stopped or dead, so a target
//! does not wait for it: it postpones the request, and goes on with other work.

use shm::Message;

use super::server::{Postponed, Server};
use crate::channel::Outlet;
use crate::host::Host;
use crate::place::Key;

impl<O: Outlet, H: Host> Server<O, H> {
    /// Takes the lock of `key` and returns true, or postpones `request` and returns false. A request is also postponed
    /// behind any earlier one with the same key, so that atomics keep their order.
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

    /// Waits for the lock of a `POST`, which cannot be postponed because the ring's credit tells its origin that it has
    /// been served. The wait is short: origins post only under a lock that no other process takes, and the target's own
    /// threads wait for nothing while they hold it.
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
            // The request cannot be malformed, since it was checked before it was postponed.
            let _ = self.serve(Message { from: *from, tag: *tag, bytes: bytes.as_slice().into() });
        }
        requests.len() - self.postponed.len()
    }
}
