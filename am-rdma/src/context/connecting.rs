//! Finds the link to a peer's context, and connects on first use.
//!
//! A route opens with a greeting to the peer's address. If a directory answers, a second greeting goes to the wanted
//! context from its list. Operations are held back meanwhile, so an operation that times out has sent nothing.

use std::time::Instant;

use shm::PeerId;

use super::Context;
use super::driver::Greeted;
use super::greeting::ContextList;
use super::routes::{Route, State, Unrouted, route_key};
use crate::operation::{Posted, Purpose, RouteKey};
use crate::{Error, Operation, Peer};

impl Context {
    /// Starts an operation that is already counted in `queue.under_way`, or holds it back until its route has opened.
    pub(super) fn start(&mut self, to: Peer, operation: &Operation) {
        let key = route_key(to, operation);
        let (link, task) = (self.link(key), Posted::new(operation, &self.greeting));
        match link {
            Ok(Some(link)) => self.driver.start(link, task, &mut self.queue),
            Ok(None) => {
                let deadline = Instant::now() + self.connect_timeout;
                self.unrouted.push_back(Unrouted { key, deadline, task });
            }
            Err(error) => self.queue.end(task.report, Err(error)),
        }
    }

    /// The fast look-up: the route's link, if it is open and no peer has left the address vector since it was checked.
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

    /// Checks the peer against the address vector, and starts to open the route if it is new. Returns the route's link,
    /// or `None` while a greeting is unanswered.
    fn link(&mut self, key: RouteKey) -> Result<Option<PeerId>, Error> {
        if let Some(link) = self.open_link(key) {
            return Ok(Some(link));
        }
        let checked = self.vector.removals();
        let address = self.vector.lookup(key.peer).ok_or(Error::UnknownPeer)?;
        let state = match (self.routes.remove(&key), key.context) {
            (Some(route), _) => route.state,
            (_, context)
                if address == self.own.address
                    && context.is_none_or(|at| at == self.own.context) =>
            {
                State::Open(PeerId::OWN)
            }
            (_, Some(1..)) if !address.has_directory() => return Err(Error::NoContext(1)),
            (_, context) => {
                self.greet(key, address.route())?;
                State::Greeting { is_last: context.is_none() || !address.has_directory() }
            }
        };
        let link = if let State::Open(link) = state { Some(link) } else { None };
        self.routes.insert(key, Route { address, checked, state });
        Ok(link)
    }

    /// Connects to the channel at `route`, and sends it a greeting on behalf of the route `key`.
    fn greet(&mut self, key: RouteKey, route: &[u8]) -> Result<(), Error> {
        let link = self.driver.transport().connect(route)?;
        if link == PeerId::OWN {
            return Err(wrong_endpoint());
        }
        let mut task = Posted::new(&Operation::query(), &self.greeting);
        task.report.purpose = Purpose::Greeting(key);
        self.driver.start(link, task, &mut self.queue);
        Ok(())
    }

    /// Handles the outcome of a greeting. It greets the context next if a directory has answered, and otherwise starts
    /// or fails the operations that waited for the route.
    #[cold]
    pub(super) fn finish_greeting(&mut self, Greeted { report, outcome }: Greeted) {
        let Purpose::Greeting(key) = report.purpose else { return };
        let Some(mut route) = self.routes.remove(&key) else { return };
        let list = outcome.and_then(|()| ContextList::from_bytes(&report.reply));
        let state = list.and_then(|list| match (&route.state, key.context) {
            _ if list.id != route.address.id() => Err(wrong_endpoint()),
            (State::Greeting { is_last: false }, Some(context)) => {
                let next = list.routes.get(context).ok_or(Error::NoContext(list.routes.len()))?;
                self.greet(key, next).map(|()| State::Greeting { is_last: true })
            }
            _ => Ok(State::Open(report.link)),
        });
        // A route that failed stays out of `routes`, so the next operation tries to connect again.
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
            std::mem::take(&mut self.unrouted).into_iter().partition(|held| held.key == key);
        self.unrouted = others;
        for Unrouted { task, .. } in ready {
            match &outcome {
                Ok(_) => self.driver.start(report.link, task, &mut self.queue),
                Err(error) => self.queue.end(task.report, Err(error.clone())),
            }
        }
    }

    /// Fails the held-back operations whose deadline is at or before `now`, or all if `now` is `None`. Returns their
    /// number.
    #[cold]
    pub(super) fn time_out_unrouted(&mut self, now: Option<Instant>) -> usize {
        let is_late = |held: &&Unrouted| now.is_none_or(|now| held.deadline <= now);
        let late = self.unrouted.iter().take_while(is_late).count();
        for Unrouted { task, .. } in self.unrouted.drain(..late) {
            self.queue.end(task.report, Err(Error::ConnectTimeout));
        }
        late
    }
}

fn wrong_endpoint() -> Error {
    Error::Unreachable("another endpoint answers at its address".into())
}
