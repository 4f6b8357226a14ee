//! The puts, gets and atomics that this process issues.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use am_rdma::engine::{Origin, ShmOutlet, Task, Trusted, Work};
use config::{Counter, Settings};
use shm::{PeerId, Receiver, Sender};

use crate::btl::Btl;
use crate::gate::{Gate, Threading};
use crate::opal::completion::Completion;
use crate::opal::module::Endpoint;
use crate::statistics::COUNTS;

pub struct OneSided {
    origin: Gate<Origin<ShmOutlet, Receiver, Trusted<Completion<Endpoint>>>>,
    is_busy: AtomicBool,
    /// Longer transfers are never refused. They may be ob1's, which retries only by luck.
    longest_refused: usize,
}

impl OneSided {
    pub fn new(
        settings: &Settings,
        threading: Threading,
        requests: Sender,
        replies: Receiver,
    ) -> Self {
        let origin = Origin::new(settings, requests.into(), replies);
        Self {
            origin: Gate::new(threading, origin),
            is_busy: AtomicBool::new(false),
            longest_refused: settings.eager_limit,
        }
    }

    /// Starts an operation, unless too many are under way. osc/rdma then calls progress and tries
    /// again, so a datatype of a million pieces takes no more memory than one of a thousand.
    #[inline(always)]
    pub fn start(&self, address: u64, work: Work, completion: Completion<Endpoint>) -> bool {
        let (origin, to) = (&mut *self.origin.enter(), completion.to.peer());
        let task = Trusted { address, work, token: completion };
        if origin.is_crowded() && task.bytes() <= self.longest_refused {
            return false;
        }
        COUNTS.raise_alone(match task.work {
            Work::Put(_) => Counter::Puts,
            Work::Get(_) => Counter::Gets,
            Work::Atomic(..) => Counter::Atomics,
        });
        origin.start(to, task);
        self.is_busy.store(true, Relaxed);
        true
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    #[inline(never)]
    pub fn progress(&self, btl: &Btl) -> usize {
        let Some(mut origin) = self.origin.try_enter() else { return 0 };
        let mut events = origin.progress();
        while let Some((completion, outcome)) = origin.take_completion() {
            drop(origin);
            match outcome {
                Ok(()) => completion.call(true),
                // osc/rdma ignores a failure status, and would go on with wrong data.
                Err(_) if btl.has_lost(completion.to.peer()) => {}
                Err(fault) => btl.roster.report_loss(
                    &btl.node,
                    completion.to.peer(),
                    &am_rdma::Error::from(fault),
                ),
            }
            events += 1;
            origin = self.origin.enter();
        }
        self.is_busy.store(!origin.is_idle(), Relaxed);
        events
    }

    /// Whether no reply is awaited, or the next will ring the doorbell.
    pub fn is_quiet(&self) -> bool {
        !self.is_busy() || self.origin.enter().inlet().is_quiet()
    }

    pub fn forget(&self, peer: PeerId) {
        self.origin.enter().forget(peer);
    }
}
