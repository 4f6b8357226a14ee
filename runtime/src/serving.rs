//! Answering the peers' one-sided requests: from progress, or from the service thread while the
//! rank is outside MPI. Nothing here calls Open MPI.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use config::{Counter, Settings};
use engine::{AddressSpace, ShmOutlet, Target};
use shm::{PeerId, Receiver};

use crate::lock::{OptionalLock, Threading};
use crate::statistics::COUNTS;

/// How long the service thread serves before it looks at its sockets again.
const LONGEST_RUN: Duration = Duration::from_millis(1);

type Server = Target<ShmOutlet, Receiver, AddressSpace>;

pub struct Serving {
    target: OptionalLock<Server>,
    is_busy: AtomicBool,
    /// The rank has served since the thread began to.
    rank_is_back: AtomicBool,
    linger: Duration,
}

impl Serving {
    pub fn new(
        settings: &Settings,
        threading: Threading,
        requests: Receiver,
        replies: ShmOutlet,
        memory: AddressSpace,
    ) -> Self {
        let threading = if settings.serve_from_thread { Threading::multiple() } else { threading };
        let target = OptionalLock::new(threading, Target::new(settings, requests, replies, memory));
        let (is_busy, rank_is_back) = Default::default();
        Self { target, is_busy, rank_is_back, linger: settings.patience.min(LONGEST_RUN) }
    }

    /// Whether to call [`Self::progress`] although the doorbell is silent.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// `is_free` says that the rank has just found nothing to do for operations of its own.
    #[inline(never)]
    pub fn progress(&self, is_free: bool) -> usize {
        self.rank_is_back.store(true, Relaxed);
        self.target.try_lock().map_or(0, |mut target| self.serve(&mut target, is_free))
    }

    #[inline(always)]
    fn serve(&self, target: &mut Server, is_free: bool) -> usize {
        let events = target.progress(is_free);
        self.note_state(target);
        events
    }

    #[inline(always)]
    fn note_state(&self, target: &mut Server) {
        self.is_busy.store(!target.is_idle() || !target.inlet().is_quiet(), Relaxed);
    }

    /// Returns whether it has nothing to do, and the next request will end a sleep.
    pub fn prepare_to_sleep(&self) -> bool {
        if self.is_busy()
            && let Some(mut target) = self.target.try_lock()
        {
            target.inlet().prepare_to_sleep();
            self.note_state(&mut target);
        }
        !self.is_busy()
    }

    /// Has the next progress look for a request that slipped in unannounced.
    pub fn sweep(&self) {
        if let Some(mut target) = self.target.try_lock() {
            target.inlet().visit_all();
            self.note_state(&mut target);
        }
    }

    /// Serves in the rank's place until it returns or the requests stop. Returns true if neither has
    /// happened when it is time to look at the sockets.
    pub fn serve_from_thread(&self) -> bool {
        self.rank_is_back.store(false, Relaxed);
        self.sweep();
        let began = Instant::now();
        let mut last_event = began;
        while let Some(events) =
            self.target.try_lock().map(|mut target| self.serve(&mut target, true))
        {
            let now = Instant::now();
            if events > 0 {
                COUNTS.add(Counter::ServedByThread, events as u64);
                last_event = now;
            }
            if self.rank_is_back.load(Relaxed) || now - last_event > self.linger {
                break;
            }
            if now - began > LONGEST_RUN {
                return true;
            }
        }
        false
    }

    pub fn forget(&self, peer: PeerId) {
        self.target.lock().forget(peer);
    }
}
