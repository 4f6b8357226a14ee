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

/// The service thread serves for at most this long at a time, since it must also answer handshakes and notice deaths.
const LONGEST_RUN: Duration = Duration::from_millis(1);

type Server = Target<ShmOutlet, Receiver, AddressSpace>;

/// The target of one-sided operations, which the rank and its service thread share.
pub struct Serving {
    target: OptionalLock<Server>,
    is_busy: AtomicBool,
    /// The rank has polled since the service thread began to serve, so the thread can stop.
    rank_is_back: AtomicBool,
    /// How long the service thread waits for a further request, which spares the origin another nudge.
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

    /// Whether the target has work, or polls a ring whose writer does not ring the doorbell. [`Self::progress`] must
    /// then be called although the doorbell is silent.
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// Serves requests from the rank's own progress. `is_free` says that its own operations have nothing to do, so it
    /// may help a peer to copy.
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

    /// Asks the origins to ring the doorbell. Returns true once the target has no work and the next request will end a
    /// sleep.
    pub fn prepare_to_sleep(&self) -> bool {
        if self.is_busy()
            && let Some(mut target) = self.target.try_lock()
        {
            target.inlet().prepare_to_sleep();
            self.note_state(&mut target);
        }
        !self.is_busy()
    }

    /// Has the next progress read every ring of requests, since a sender that rings the doorbell without a fence may
    /// have missed it.
    pub fn sweep(&self) {
        if let Some(mut target) = self.target.try_lock() {
            target.inlet().visit_all();
            self.note_state(&mut target);
        }
    }

    /// Serves from the service thread until the rank is back in MPI or the requests stop. Returns true if it stopped
    /// only because `LONGEST_RUN` was over, and must be called again.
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
