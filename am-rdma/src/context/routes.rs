//! Finding the link to a peer's context, and connecting on first use.
//!
//! A route opens with a greeting to the peer's address. If a directory answers that, a second greeting goes to
//! the context that its card names. Operations wait meanwhile, so one that times out has sent nothing.

use std::collections::VecDeque;
use std::time::Instant;

use shm::PeerId;

use super::driver::Greeted;
use super::{Card, Context};
use crate::operation::{Posted, Purpose, RouteKey};
use crate::{Address, Error, Operation, Peer};

#[inline]
pub fn route_key(to: Peer, operation: &Operation) -> RouteKey {
    (to, (!operation.is_query()).then_some(operation.context))
}

pub struct Route {
    address: Address,
    /// The vector's count of removals when it last held the peer.
    checked: u64,
    state: State,
}

enum State {
    Greeting { is_last: bool },
    Open(PeerId),
}

/// An operation that waits for its route to open.
pub struct Waiting {
    key: RouteKey,
    deadline: Instant,
    task: Posted,
}

pub type WaitingList = VecDeque<Waiting>;

impl Context {
    /// Starts an operation that holds a place in the queue.
    pub(super) fn start(&mut self, to: Peer, operation: &Operation) {
        let key = route_key(to, operation);
        let (link, task) = (self.link(key), Posted::new(operation, &self.question));
        match link {
            Ok(Some(link)) => self.driver.start(link, task, &mut self.queue),
            Ok(None) => {
                let deadline = Instant::now() + self.connect_timeout;
                self.waiting.push_back(Waiting { key, deadline, task });
            }
            Err(error) => self.queue.end(task.report, Err(error)),
        }
    }

    /// The link, if it is open and the vector is sure to hold its peer still.
    #[inline]
    pub(super) fn open_link(&self, key: RouteKey) -> Option<PeerId> {
        match self.routes.get(&key)? {
            Route { state: State::Open(link), checked, .. }
                if *checked == self.vector.removals() =>
            {
                Some(*link)
            }
            _ => None,
        }
    }

    /// The link, or `None` while it is being opened.
    fn link(&mut self, key: RouteKey) -> Result<Option<PeerId>, Error> {
        if let Some(link) = self.open_link(key) {
            return Ok(Some(link));
        }
        let checked = self.vector.removals();
        let address = self.vector.lookup(key.0).ok_or(Error::UnknownPeer)?;
        let state = match (self.routes.remove(&key), key.1) {
            (Some(route), _) => route.state,
            (_, context)
                if address == self.own.address
                    && context.is_none_or(|at| at == self.own.context) =>
            {
                State::Open(PeerId::OWN)
            }
            (_, Some(1..)) if !address.has_directory() => return Err(Error::NoContext(1)),
            (_, context) => {
                self.greet(key, address.route(), context.is_none() || !address.has_directory())?
            }
        };
        let link = if let State::Open(link) = state { Some(link) } else { None };
        self.routes.insert(key, Route { address, checked, state });
        Ok(link)
    }

    fn greet(&mut self, key: RouteKey, route: &[u8], is_last: bool) -> Result<State, Error> {
        let link = self.driver.transport().connect(route)?;
        if link == PeerId::OWN {
            return Err(stranger());
        }
        let mut task = Posted::new(&Operation::query(), &self.question);
        task.report.purpose = Purpose::Greeting(key);
        self.driver.start(link, task, &mut self.queue);
        Ok(State::Greeting { is_last })
    }

    #[cold]
    pub(super) fn hear_answer(&mut self, (report, outcome): Greeted) {
        let Purpose::Greeting(key) = report.purpose else { return };
        let Some(mut route) = self.routes.remove(&key) else { return };
        let card = outcome.and_then(|()| Card::from_bytes(&report.reply));
        let state = card.and_then(|card| match (&route.state, key.1) {
            _ if card.id != route.address.id() => Err(stranger()),
            (State::Greeting { is_last: false }, Some(context)) => {
                let next = card.routes.get(context).ok_or(Error::NoContext(card.routes.len()))?;
                self.greet(key, next, true)
            }
            _ => Ok(State::Open(report.link)),
        });
        // A route that failed is forgotten, so the next operation tries afresh.
        let outcome = state.map(|state| {
            let is_open = matches!(state, State::Open(_));
            route.state = state;
            self.routes.insert(key, route);
            is_open
        });
        if outcome == Ok(false) {
            return;
        }
        let (ready, others) =
            std::mem::take(&mut self.waiting).into_iter().partition(|waiting| waiting.key == key);
        self.waiting = others;
        for Waiting { task, .. } in ready {
            match &outcome {
                Ok(_) => self.driver.start(report.link, task, &mut self.queue),
                Err(error) => self.queue.end(task.report, Err(error.clone())),
            }
        }
    }

    /// Fails the operations that have waited too long, or all if there is no `now`. Returns how many.
    #[cold]
    pub(super) fn stop_waiting(&mut self, now: Option<Instant>) -> usize {
        let is_late = |waiting: &&Waiting| now.is_none_or(|now| waiting.deadline <= now);
        let late = self.waiting.iter().take_while(is_late).count();
        for Waiting { task, .. } in self.waiting.drain(..late) {
            self.queue.end(task.report, Err(Error::ConnectTimeout));
        }
        late
    }
}

fn stranger() -> Error {
    Error::Unreachable("another endpoint answers at its address".into())
}
