//! Drives the engine's origin and target for one context. The trait [`Drive`] hides the transport's types, so that
//! `Context` needs no type parameters.

use engine::{Fault, Inlet, Origin, Outlet, Target, run_locally};
use rustc_hash::FxHashMap;
use shm::PeerId;

use super::queue::CompletionQueue;
use super::services::Services;
use crate::Error;
use crate::operation::{Posted, Purpose, Report};
use crate::transport::{Transport, Wiring};

/// The outcome of a greeting that the context sent to open a route.
pub struct Greeted {
    pub report: Report,
    pub outcome: Result<(), Error>,
}

/// What a context needs from its [`Driver`].
pub trait Drive: Send {
    /// Starts an operation over `link`. An operation for [`PeerId::OWN`] completes within this call.
    fn start(&mut self, link: PeerId, task: Posted, queue: &mut CompletionQueue);

    /// Polls both origin and target, and reports finished operations to `queue` and finished greetings to `greeted`.
    /// Returns a count of events, which is zero only if nothing happened.
    fn progress(&mut self, queue: &mut CompletionQueue, greeted: &mut Vec<Greeted>) -> usize;

    /// Fails all operations under way, and reports them to `queue`.
    fn abort(&mut self, queue: &mut CompletionQueue);

    /// Whether every peer has been sent all its replies.
    fn has_answered_all(&self) -> bool;

    /// Prepares for a sleep, and returns whether the next message would end it. If so, the next poll also looks for any
    /// message that came without waking us.
    fn may_sleep(&mut self) -> bool;

    fn services(&mut self) -> &mut Services;

    fn transport(&mut self) -> &mut dyn Transport;
}

pub struct Driver<O, I> {
    origin: Origin<O, I, Posted>,
    target: Target<O, I, Services>,
    transport: Box<dyn Transport>,
    /// A reused buffer for [`Transport::take_departures`].
    departures: Vec<(PeerId, Error)>,
    /// The reason why each ended link has ended, which its operations report instead of a bare [`Fault::Gone`].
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

    /// Hands the origin's sent and completed operations to `queue` or `greeted`, and returns their number.
    #[inline]
    fn report(&mut self, queue: &mut CompletionQueue, greeted: &mut Vec<Greeted>) -> usize {
        let mut events = 0;
        while let Some(task) = self.origin.take_sent() {
            queue
                .succeed(&mut task.report)
                .expect("a query was completed locally, before its reply had come");
            events += 1;
        }
        while let Some((report, outcome)) = self.origin.take_completion() {
            let outcome = outcome.map_err(|fault| match self.ended.get(&report.link) {
                Some(why) if fault == Fault::Gone => why.clone(),
                _ => Error::of(fault),
            });
            match report.purpose {
                Purpose::Greeting(_) => greeted.push(Greeted { report, outcome }),
                _ => queue.end(report, outcome),
            }
            events += 1;
        }
        events
    }

    #[inline]
    fn pass_on_arrivals(&mut self, queue: &mut CompletionQueue) {
        let arrivals = &mut self.target.host().arrivals;
        if !arrivals.is_empty() {
            arrivals.drain(..).for_each(|arrival| queue.push(arrival));
        }
    }
}

impl<O: Outlet + Send, I: Inlet + Send> Drive for Driver<O, I> {
    fn start(&mut self, link: PeerId, mut task: Posted, queue: &mut CompletionQueue) {
        if link == PeerId::OWN {
            let outcome = run_locally(&mut task, self.target.host(), &mut self.scratch);
            self.pass_on_arrivals(queue);
            return queue.end(task.report, outcome.map_err(Error::of));
        }
        task.report.link = link;
        self.origin.start(link, task);
    }

    fn progress(&mut self, queue: &mut CompletionQueue, greeted: &mut Vec<Greeted>) -> usize {
        let mut events = self.origin.progress();
        self.target.host().regions.forget_closed();
        let is_free = true;
        // While the queue is full of arrivals, no new request is read, which holds the peers back.
        events += if queue.is_stalled() {
            self.target.work_off(is_free)
        } else {
            self.target.progress(is_free)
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

    fn abort(&mut self, queue: &mut CompletionQueue) {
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
