//! An origin and a target over one transport, behind an interface that hides which.

use rustc_hash::FxHashMap;
use shm::PeerId;

use super::queue::Queue;
use super::services::Services;
use crate::Error;
use crate::operation::{Posted, Purpose, Report};
use crate::transport::{Transport, Wiring};
use engine::{Fault, Inlet, Origin, Outlet, Target, run_locally};

/// The outcome of a context's own greeting.
pub type Greeted = (Report, Result<(), Error>);

pub trait Drive: Send {
    /// Starts an operation over `link`. One for [`PeerId::OWN`] ends at once.
    fn start(&mut self, link: PeerId, task: Posted, queue: &mut Queue);

    /// Returns zero only if nothing happened.
    fn progress(&mut self, queue: &mut Queue, greeted: &mut Vec<Greeted>) -> usize;

    /// Fails all operations.
    fn abort(&mut self, queue: &mut Queue);

    /// Whether every peer has been sent all its replies.
    fn has_answered_all(&self) -> bool;

    /// Whether the next message would end a sleep. It also has the next progress look for strays.
    fn may_sleep(&mut self) -> bool;

    fn services(&mut self) -> &mut Services;

    fn transport(&mut self) -> &mut dyn Transport;
}

pub struct Driver<O, I> {
    origin: Origin<O, I, Posted>,
    target: Target<O, I, Services>,
    transport: Box<dyn Transport>,
    departures: Vec<(PeerId, Error)>,
    /// Why each link has ended.
    ended: FxHashMap<PeerId, Error>,
    scratch: [Vec<u8>; 2],
}

impl<O: Outlet, I: Inlet> Driver<O, I> {
    pub fn new(wiring: Wiring<O, I>, services: Services) -> Self {
        let Wiring { transport, requests, replies, settings, .. } = wiring;
        let (departures, ended, scratch) = Default::default();
        Self {
            origin: Origin::new(&settings, requests.outlet, replies.inlet),
            target: Target::new(&settings, requests.inlet, replies.outlet, services),
            transport,
            departures,
            ended,
            scratch,
        }
    }

    #[inline]
    fn report(&mut self, queue: &mut Queue, greeted: &mut Vec<Greeted>) -> usize {
        let mut events = 0;
        while let Some(task) = self.origin.take_sent() {
            queue.succeed(&mut task.report).expect("only a query's success can be malformed");
            events += 1;
        }
        while let Some((report, outcome)) = self.origin.take_completion() {
            let outcome = outcome.map_err(|fault| match self.ended.get(&report.link) {
                Some(why) if fault == Fault::Gone => why.clone(),
                _ => Error::of(fault),
            });
            match report.purpose {
                Purpose::Greeting(_) => greeted.push((report, outcome)),
                _ => queue.end(report, outcome),
            }
            events += 1;
        }
        events
    }

    #[inline]
    fn pass_on_arrivals(&mut self, queue: &mut Queue) {
        let arrivals = &mut self.target.host().arrivals;
        if !arrivals.is_empty() {
            arrivals.drain(..).for_each(|arrival| queue.push(arrival));
        }
    }
}

impl<O: Outlet + Send, I: Inlet + Send> Drive for Driver<O, I> {
    fn start(&mut self, link: PeerId, mut task: Posted, queue: &mut Queue) {
        if link == PeerId::OWN {
            let outcome = run_locally(&mut task, self.target.host(), &mut self.scratch);
            self.pass_on_arrivals(queue);
            return queue.end(task.report, outcome.map_err(Error::of));
        }
        task.report.link = link;
        self.origin.start(link, task);
    }

    fn progress(&mut self, queue: &mut Queue, greeted: &mut Vec<Greeted>) -> usize {
        let mut events = self.origin.progress();
        self.target.host().regions.tidy();
        events += if queue.is_stalled() {
            self.target.work_off(true)
        } else {
            self.target.progress(true)
        };
        self.pass_on_arrivals(queue);
        self.transport.take_departures(&mut self.departures);
        while let Some((link, why)) = self.departures.pop() {
            self.ended.insert(link, why);
            self.origin.forget(link);
            self.target.forget(link);
            events += 1;
        }
        events + self.report(queue, greeted)
    }

    fn abort(&mut self, queue: &mut Queue) {
        self.origin.abort();
        self.report(queue, &mut Vec::new());
    }

    fn has_answered_all(&self) -> bool {
        self.target.is_idle()
    }

    fn may_sleep(&mut self) -> bool {
        let is_ready = self.origin.prepare_to_sleep()
            & self.target.inlet().prepare_to_sleep()
            & self.target.outlet().prepare_to_sleep();
        if is_ready {
            [self.origin.inlet(), self.target.inlet()].into_iter().for_each(I::sweep);
        }
        is_ready
    }

    fn services(&mut self) -> &mut Services {
        self.target.host()
    }

    fn transport(&mut self) -> &mut dyn Transport {
        &mut *self.transport
    }
}
