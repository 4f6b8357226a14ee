//! [`Context`], which posts operations, makes progress on them, and serves the operations of peers.

mod common;
mod connecting;
mod driver;
mod greeting;
mod queue;
mod routes;
mod services;
mod triggers;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use engine::{Inlet, Outlet};
use rustc_hash::FxHashMap;
use shm::Backoff;

pub(crate) use common::Common;
pub(crate) use greeting::ContextList;
pub use greeting::Sender;
pub use queue::Completion;

use crate::operation::{Posted, RouteKey};
use crate::transport::Wiring;
use crate::{AddressVector, Error, Input, Operation, Peer};
use driver::{Drive, Driver, Greeted};
use queue::CompletionQueue;
use routes::{Route, Unrouted, route_key};
use services::Services;
use triggers::Triggers;

/// What one thread uses to post operations, and to serve those of peers on its endpoint's regions. Each context has its
/// own channel, handlers and completion queue, so the contexts of an endpoint do not hold each other up.
///
/// Dropping a context closes it by force. Its unfinished operations then count as failed, and may or may not have taken
/// effect.
pub struct Context {
    driver: Box<dyn Drive>,
    queue: CompletionQueue,
    vector: AddressVector,
    routes: FxHashMap<RouteKey, Route>,
    /// The operations that wait for their route to open, oldest first.
    unrouted: VecDeque<Unrouted>,
    greeted: Vec<Greeted>,
    triggers: Triggers,
    /// This context, as its peers see it.
    own: Sender,
    /// `own`, encoded as the input of a greeting.
    greeting: Input,
    largest_message: usize,
    connect_timeout: Duration,
    backoff: Backoff,
    waker: Waker,
    _directory: Option<Arc<dyn Send + Sync>>,
}

impl Context {
    pub(crate) fn new<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        common: &Common,
        index: usize,
        wiring: Wiring<O, I>,
    ) -> Self {
        let own = Sender { address: common.address.clone(), context: index };
        let services = Services::new(common, own.clone(), wiring.largest_payload);
        let (routes, unrouted, greeted, triggers) = Default::default();
        Self {
            queue: CompletionQueue::new(common.queue_size),
            vector: common.vector.clone(),
            routes,
            unrouted,
            greeted,
            triggers,
            greeting: own.to_greeting().as_slice().into(),
            own,
            largest_message: wiring.largest_payload,
            connect_timeout: wiring.settings.connect_timeout,
            backoff: Backoff::new(&wiring.settings),
            waker: wiring.transport.waker(),
            _directory: common.directory.clone(),
            driver: Box::new(Driver::new(wiring, services)),
        }
    }

    /// Starts `operation` at the peer `to`, and does not wait for it. An operation whose target is this same context
    /// needs no message, and has completed on return unless it waits for a counter.
    ///
    /// # Errors
    /// [`Error::Busy`] while the queue is full, [`Error::UnknownPeer`], or an error that says what is wrong with the
    /// operation itself. Nothing has then been posted or counted. Every later failure comes as a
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
                self.driver.start(link, Posted::new(operation, &self.greeting), &mut self.queue);
            }
            (None, None) => self.start(to, operation),
        }
        Ok(())
    }

    /// Advances this context's operations, and serves those of peers, without blocking. Returns whether anything
    /// happened.
    pub fn progress(&mut self) -> bool {
        let mut events = self.driver.progress(&mut self.queue, &mut self.greeted);
        while let Some(answer) = self.greeted.pop() {
            self.finish_greeting(answer);
        }
        if !self.unrouted.is_empty() {
            events += self.time_out_unrouted(Some(Instant::now()));
        }
        if !self.triggers.is_empty() {
            events += self.start_triggered();
        }
        events > 0
    }

    /// Takes the next entry from the completion queue, if there is one. This call makes no progress.
    #[inline]
    pub fn take_completion(&mut self) -> Option<Completion> {
        self.queue.pop()
    }

    /// Sets the handler for [messages](Operation::message) with this `number`, replacing any earlier one. The handler
    /// gets the sender and the message, and may append a reply to the vector. If it panics and unwinds, the sender's
    /// operation fails with [`Error::HandlerPanicked`].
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

    /// Inserts `addresses` into the context's address vector, and queues a [`Completion::Inserted`] or a
    /// [`Completion::Failed`] for each, with tags that count up from `first_tag`.
    ///
    /// # Errors
    /// [`Error::Busy`] if the queue is already full. Otherwise it takes all the entries, even beyond its size.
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

    /// Starts or fails each triggered operation whose wait for its counter is over, and returns their number.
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
        self.queue.end(Posted::new(operation, &self.greeting).report, Err(error));
    }
}

impl Drop for Context {
    /// Fails every unfinished operation. Nobody will read the queue, but other threads may be waiting on the counters.
    fn drop(&mut self) {
        self.driver.abort(&mut self.queue);
        self.time_out_unrouted(None);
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
