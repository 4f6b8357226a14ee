//! A cheap poll for an idle rank. It reads only the few words that a new message would change, and asks no component.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;

use policy::tuning;
use shm::PollSet;

use crate::lock::{Threading, UNDISTURBED_POLLS};

/// The value of `UNDISTURBED_POLLS` which says that the poll set is filled, and may be read in place of a full poll.
const READY: u8 = u8::MAX;

pub struct Shortcut {
    set: UnsafeCell<PollSet>,
    threading: Threading,
}

// SAFETY: `poll` changes the set only while `threading` is off, when one thread at a time polls, and the deputy never
// takes the shortcut. With threads it is only read.
unsafe impl Sync for Shortcut {}

impl Shortcut {
    pub fn new(threading: Threading, set: PollSet) -> Self {
        Self { set: UnsafeCell::new(set), threading }
    }

    /// Whether a full poll would find nothing, because no lock has been taken and no word of the poll set has changed.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        // SAFETY: the only mutable reference is the one that `poll` passes to `fill`, which does not poll and so does
        // not get here.
        UNDISTURBED_POLLS.load(Relaxed) == READY && unsafe { &*self.set.get() }.is_unchanged()
    }

    /// Runs a full `poll`. After `EMPTY_POLLS_FOR_SHORTCUT` empty ones, it calls `fill`, which adds all polled rings to
    /// the set and returns whether only a message can make work. `fill` must not poll.
    #[inline(always)]
    pub fn poll(
        &self,
        poll: impl FnOnce() -> usize,
        fill: impl FnOnce(&mut PollSet) -> bool,
    ) -> usize {
        let before = UNDISTURBED_POLLS.load(Relaxed);
        let events = poll();
        if events == 0 && !self.threading.is_multiple() {
            let is_ready = before >= tuning::EMPTY_POLLS_FOR_SHORTCUT && {
                // SAFETY: `threading` is off, so no other thread polls this way, and the shared reference in
                // `is_open` does not outlive that call.
                let set = unsafe { &mut *self.set.get() };
                set.clear();
                fill(set)
            };
            let polls =
                if is_ready { READY } else { before % tuning::EMPTY_POLLS_FOR_SHORTCUT + 1 };
            UNDISTURBED_POLLS.store(polls, Relaxed);
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use config::{Counts, Settings};
    use shm::Node;

    use super::*;
    use crate::lock::OptionalLock;

    #[test]
    fn it_opens_after_empty_polls_and_closes_at_a_lock_or_with_threads() {
        static HAS_THREADS: AtomicBool = AtomicBool::new(false);
        // SAFETY: this thread alone uses it.
        let threading = unsafe { Threading::while_set(&HAS_THREADS) };
        let node = Node::open(&Settings::default(), config::LANES, 0, Counts::unread()).unwrap();
        let (shortcut, lock) =
            (Shortcut::new(threading, node.poll_set(0)), OptionalLock::new(threading, ()));
        let polls_to_open = |events, is_idle| {
            drop(lock.lock());
            assert!(!shortcut.is_open());
            (1..100).find(|_| {
                shortcut.poll(|| events, |_| is_idle);
                shortcut.is_open()
            })
        };
        assert_eq!(
            [polls_to_open(0, true), polls_to_open(1, true), polls_to_open(0, false)],
            [Some(17), None, None]
        );
        HAS_THREADS.store(true, Relaxed);
        assert_eq!(polls_to_open(0, true), None);
    }
}
