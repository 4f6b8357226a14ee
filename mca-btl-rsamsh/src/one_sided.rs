//! The puts, gets and atomics that this process issues.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use am_rdma::engine::{Origin, ShmOutlet, Task, Trusted, Work};
use config::Settings;
use shm::{PeerId, Receiver, Sender};

use crate::btl::Btl;
use crate::gate::{Gate, Threading};
use crate::opal::module::Completion;

struct Issuer {
    origin: Origin<ShmOutlet, Receiver, Trusted<Completion>>,
    puts: u64,
    gets: u64,
    atomics: u64,
}

pub struct OneSided {
    issuer: Gate<Issuer>,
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
            issuer: Gate::new(threading, Issuer { origin, puts: 0, gets: 0, atomics: 0 }),
            is_busy: AtomicBool::new(false),
            longest_refused: settings.eager_limit,
        }
    }

    /// Starts an operation, unless too many are under way. osc/rdma then calls progress and tries
    /// again, so a datatype of a million pieces takes no more memory than one of a thousand.
    #[inline(always)]
    pub fn start(&self, address: u64, work: Work, completion: Completion) -> bool {
        let (issuer, to) = (&mut *self.issuer.enter(), completion.peer());
        let task = Trusted { address, work, token: completion };
        if issuer.origin.is_crowded() && task.bytes() <= self.longest_refused {
            return false;
        }
        *match task.work {
            Work::Put(_) => &mut issuer.puts,
            Work::Get(_) => &mut issuer.gets,
            Work::Atomic(..) => &mut issuer.atomics,
        } += 1;
        issuer.origin.start(to, task);
        self.is_busy.store(true, Relaxed);
        true
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    #[inline(never)]
    pub fn progress(&self, btl: &Btl) -> usize {
        let Some(mut issuer) = self.issuer.try_enter() else { return 0 };
        let mut events = issuer.origin.progress();
        while let Some((completion, outcome)) = issuer.origin.take_completion() {
            drop(issuer);
            match outcome {
                Ok(()) => completion.call(),
                // osc/rdma ignores a failure status, and would go on with wrong data.
                Err(_) if btl.has_lost(completion.peer()) => {}
                Err(fault) => btl.roster.report_loss(
                    &btl.node,
                    completion.peer(),
                    &am_rdma::Error::from(fault),
                ),
            }
            events += 1;
            issuer = self.issuer.enter();
        }
        self.is_busy.store(!issuer.origin.is_idle(), Relaxed);
        events
    }

    /// Whether no reply is awaited, or the next will ring the doorbell.
    pub fn is_quiet(&self) -> bool {
        !self.is_busy() || self.issuer.enter().origin.inlet().is_quiet()
    }

    pub fn forget(&self, peer: PeerId) {
        self.issuer.enter().origin.forget(peer);
    }

    pub fn counters(&self) -> [(&'static str, u64); 3] {
        let issuer = self.issuer.enter();
        [("puts", issuer.puts), ("gets", issuer.gets), ("atomics", issuer.atomics)]
    }
}
