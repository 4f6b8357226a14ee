//! [`InProcess`], a channel between the threads of one process.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use shm::lock;

use super::channel::{Arrival, Channel};
use crate::secret::secret;

/// A mailbox that holds this many messages refuses more, which bounds its memory.
const CAPACITY: usize = 64;

/// The mailbox of every open channel, by the channel's number. Each link to a channel has that same number.
static OPEN: Mutex<BTreeMap<u64, Arc<Mailbox>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Mailbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    arrivals: VecDeque<Arrival>,
    links: HashMap<u64, Arc<Mailbox>>,
    is_woken: bool,
    is_closed: bool,
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        lock(&self.state).is_woken = true;
        self.changed.notify_one();
    }
}

/// A [`Channel`] that reaches the other `InProcess` channels of this process, for running a program's endpoints as
/// threads: `builder.open_over(|| Ok(InProcess::new()))`.
pub struct InProcess {
    number: u64,
    mailbox: Arc<Mailbox>,
}

impl InProcess {
    /// Opens a channel with a new random address.
    pub fn new() -> Self {
        let (number, mailbox) = (secret(), Arc::<Mailbox>::default());
        lock(&OPEN).insert(number, Arc::clone(&mailbox));
        Self { number, mailbox }
    }
}

impl Default for InProcess {
    fn default() -> Self {
        Self::new()
    }
}

impl Channel for InProcess {
    fn address(&self) -> Vec<u8> {
        self.number.to_ne_bytes().into()
    }

    fn largest_message(&self) -> usize {
        usize::MAX
    }

    fn connect(&mut self, address: &[u8]) -> io::Result<u64> {
        // Holding `OPEN` keeps the other channel from closing before it knows of this link, and so can report its
        // closing.
        let open = lock(&OPEN);
        let number = address.try_into().map(u64::from_ne_bytes).ok();
        let (number, theirs) = (number.and_then(|number| open.get_key_value(&number)))
            .ok_or_else(|| io::Error::other("no channel in this process has that address"))?;
        lock(&theirs.state).links.insert(self.number, Arc::clone(&self.mailbox));
        lock(&self.mailbox.state).links.insert(*number, Arc::clone(theirs));
        Ok(*number)
    }

    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()> {
        let theirs = lock(&self.mailbox.state).links.get(&link).cloned();
        let theirs = theirs.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut state = lock(&theirs.state);
        if state.is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if state.arrivals.len() >= CAPACITY {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        state.arrivals.push_back(Arrival::Message(self.number, message.into()));
        theirs.changed.notify_one();
        Ok(())
    }

    fn receive(&mut self) -> Option<Arrival> {
        lock(&self.mailbox.state).arrivals.pop_front()
    }

    fn sleep(&mut self, timeout: Duration) {
        let sleeps =
            |state: &mut State| !std::mem::take(&mut state.is_woken) && state.arrivals.is_empty();
        drop(self.mailbox.changed.wait_timeout_while(lock(&self.mailbox.state), timeout, sleeps));
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.mailbox).into()
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        lock(&OPEN).remove(&self.number);
        let closed = State { is_closed: true, ..State::default() };
        let State { links, .. } = std::mem::replace(&mut *lock(&self.mailbox.state), closed);
        for theirs in links.into_values() {
            let mut state = lock(&theirs.state);
            state.links.remove(&self.number);
            state.arrivals.push_back(Arrival::Closed(self.number));
            theirs.changed.notify_one();
        }
    }
}
