//! Posting operations, and making progress on them and on those of peers.

mod directory;
mod driver;
mod greeting;
mod queue;
mod routes;
mod services;
mod triggers;
mod waiting;

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use shm::Backoff;

pub(crate) use directory::Directory;
pub(crate) use greeting::Card;
pub use greeting::Sender;
pub use queue::Completion;

use crate::operation::{Posted, RouteKey};
use crate::region::Regions;
use crate::transport::Wiring;
use crate::{Address, AddressVector, Error, Input, Operation, Peer};
use driver::{Drive, Driver, Greeted};
use engine::{Inlet, Outlet};
use queue::Queue;
use routes::{Route, WaitingList, route_key};
use services::Services;
use triggers::Triggers;

/// What the contexts of one endpoint have in common.
#[derive(Clone)]
pub(crate) struct Common {
    pub address: Address,
    pub card: Arc<[u8]>,
    pub regions: Arc<Regions>,
    pub vector: AddressVector,
    pub queue_size: usize,
    pub directory: Option<Arc<Directory>>,
}

/// One thread's way to its peers, and theirs to its endpoint's regions. It has its own channel, handlers
/// and completion queue, so the contexts of an endpoint do not hold each other up.
///
/// Dropping it closes it by force. Its operations then count as failed, and may or may not have taken effect.
pub struct Context {
    driver: Box<dyn Drive>,
    queue: Queue,
    vector: AddressVector,
    routes: FxHashMap<RouteKey, Route>,
    waiting: WaitingList,
    greeted: Vec<Greeted>,
    triggers: Triggers,
    own: Sender,
    /// What it greets peers with.
    question: Input,
    largest_message: usize,
    connect_timeout: Duration,
    backoff: Backoff,
    waker: Waker,
    _directory: Option<Arc<Directory>>,
}

impl Context {
    pub(crate) fn new<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        common: &Common,
        index: usize,
        wiring: Wiring<O, I>,
    ) -> Self {
        let own = Sender { address: common.address.clone(), context: index };
        let services = Services::new(common, own.clone(), wiring.largest_payload);
        let (routes, waiting, greeted, triggers) = Default::default();
        Self {
            queue: Queue::new(common.queue_size),
            vector: common.vector.clone(),
            routes,
            waiting,
            greeted,
            triggers,
            question: own.to_question().as_slice().into(),
            own,
            largest_message: wiring.largest_payload,
            connect_timeout: wiring.settings.connect_timeout,
            backoff: Backoff::new(&wiring.settings),
            waker: wiring.transport.waker(),
            _directory: common.directory.clone(),
            driver: Box::new(Driver::new(wiring, services)),
        }
    }

    /// Starts `operation` at the peer `to`, and does not wait for it. One for this very context takes a
    /// short cut, and has completed on return.
    ///
    /// # Errors
    /// [`Error::Busy`] while the queue has no room, [`Error::UnknownPeer`], or whatever is wrong with the
    /// operation itself. Nothing has then been posted or counted. Every other failure is a
    /// [`Completion::Failed`].
    pub fn post(&mut self, to: Peer, operation: &Operation) -> Result<(), Error> {
        operation.check(self.largest_message)?;
        let link = self.open_link(route_key(to, operation));
        if link.is_none() && self.vector.lookup(to).is_none() {
            return Err(Error::UnknownPeer);
        }
        self.queue.check_room()?;
        self.queue.under_way += 1;
        match (&operation.trigger, link) {
            (Some((counter, threshold)), _) => {
                self.triggers.add(counter, *threshold, to, operation);
                self.start_triggered();
            }
            (None, Some(link)) => {
                self.driver.start(link, Posted::new(operation, &self.question), &mut self.queue);
            }
            (None, None) => self.start(to, operation),
        }
        Ok(())
    }

    /// Takes its own operations a step further, and serves those of peers. Returns whether anything happened.
    pub fn progress(&mut self) -> bool {
        let mut events = self.driver.progress(&mut self.queue, &mut self.greeted);
        while let Some(answer) = self.greeted.pop() {
            self.hear_answer(answer);
        }
        if !self.waiting.is_empty() {
            events += self.stop_waiting(Some(Instant::now()));
        }
        if !self.triggers.is_empty() {
            events += self.start_triggered();
        }
        events > 0
    }

    /// The next entry of the queue, if there is one. This makes no progress.
    #[inline]
    pub fn take_completion(&mut self) -> Option<Completion> {
        self.queue.pop()
    }

    /// Has `handler` run for each [message](Operation::message) with this `number` that comes to this
    /// context, in place of any other. It gets the sender and the message, and appends its reply, if any.
    /// If it panics and unwinds, that message fails.
    pub fn on_message(
        &mut self,
        number: u32,
        handler: impl FnMut(&Sender, &[u8], &mut Vec<u8>) + Send + 'static,
    ) {
        self.driver.services().handlers.insert(number.into(), Box::new(handler));
    }

    /// The most bytes that a message or a reply can have. Over shared memory that is 64 KiB.
    pub fn largest_message(&self) -> usize {
        self.largest_message
    }

    /// Inserts `addresses` into its vector, and puts a [`Completion::Inserted`] or a [`Completion::Failed`]
    /// for each in the queue, with tags that count up from `first_tag`.
    ///
    /// # Errors
    /// [`Error::Busy`] if the queue is full. Otherwise it stretches to take them all.
    pub fn insert_all(
        &mut self,
        addresses: impl IntoIterator<Item: AsRef<[u8]>>,
        first_tag: u64,
    ) -> Result<(), Error> {
        self.queue.check_room()?;
        for (address, position) in addresses.into_iter().zip(0..) {
            let tag = first_tag.wrapping_add(position);
            self.queue.push(match self.vector.insert(address) {
                Ok(peer) => Completion::Inserted { tag, peer },
                Err(error) => Completion::Failed { tag, error },
            });
        }
        Ok(())
    }

    fn start_triggered(&mut self) -> usize {
        let mut events = 0;
        while let Some((to, operation, verdict)) = self.triggers.take_due() {
            match verdict {
                Ok(()) => self.start(to, &operation),
                Err(error) => self.fail(&operation, error),
            }
            events += 1;
        }
        events
    }

    fn fail(&mut self, operation: &Operation, error: Error) {
        self.queue.end(Posted::new(operation, &self.question).report, Err(error));
    }
}

impl Drop for Context {
    /// Nobody will read the queue, but other threads may be waiting for the counters.
    fn drop(&mut self) {
        self.driver.abort(&mut self.queue);
        self.stop_waiting(None);
        for operation in self.triggers.take_all() {
            self.fail(&operation, Error::TimedOut);
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Context").field(&self.own.address).field(&self.own.context).finish()
    }
}
