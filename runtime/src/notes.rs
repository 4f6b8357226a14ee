//! Keeps this rank's status file up to date, from which `rsamsh why` tells what it waits for. Only a thread that has been
//! waiting for `FIRST_NOTE` writes to it, so a program that runs well pays nothing.

use std::hash::{Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opal::functions::Functions;
use opal::hooks::{Caller, OpenMpiWait};
use opal::output::explain;
use opal::process::{self, Name, Proc};
use rustc_hash::{FxHashMap, FxHasher};
use shm::{Node, coarse_time, lock};
use status::{
    FIRST_NOTE, Identity, NOTE_PERIOD, Need, Place, Ranks, Stall, Status, StatusFile, What,
};

use crate::core::Runtime;
use crate::deadlock::Lookout;
use crate::needs::{Circumstances, Needs};
use crate::primitives::thread_number;
use crate::reason::Awaited;
use crate::threads::{Count, Threads};

/// How often a component is asked again what it has under way, while another thread's poll holds its lock.
const TRIES_TO_DESCRIBE: usize = 100;

/// When a wait began and when its next note is due, in nanoseconds of [`coarse_time`]. Both are 0 before the first look.
pub type Times = [u64; 2];

#[derive(Default)]
struct State {
    identity: Identity,
    /// The latest wait of each thread, and whether that is one of Open MPI's, behind which other threads may sleep.
    waits: FxHashMap<usize, (status::Wait, bool)>,
    threads: Threads,
    lookout: Lookout,
}

pub struct Notes {
    /// The job runs without it if there is no descriptor left.
    file: Option<StatusFile>,
    quiet_since: AtomicU64,
    /// When the next note is due on a call that only polls.
    next_on_polling: AtomicU64,
    state: Mutex<State>,
}

fn now() -> u64 {
    coarse_time().as_nanos() as u64
}

/// The same number on all ranks that one launcher has started on this host as one job. Open MPI's job ids repeat, so the
/// address of the launcher's server is mixed in.
fn job_number(own: Name, size: u32) -> u64 {
    let mut hasher = FxHasher::default();
    let variables =
        ["PMIX_NAMESPACE", "PMIX_SERVER_URI21", "PMIX_SERVER_URI4"].map(std::env::var_os);
    (own.job(), variables, (size == 1).then(std::process::id)).hash(&mut hasher);
    hasher.finish()
}

impl Notes {
    pub fn new(node: &Node) -> Self {
        let (own, size) = (Proc::own().name(), process::job_size());
        let (job, started, polls) = (job_number(own, size), coarse_time(), node.place_of_polls());
        let identity =
            Identity { job, rank: own.rank(), size, started, polls, ..Identity::default() };
        let may_have_threads = opal::progress::uses_threads().load(Relaxed);
        let threads = if may_have_threads { Threads::find() } else { Threads::default() };
        let notes = Self {
            file: StatusFile::create().ok(),
            quiet_since: now().into(),
            next_on_polling: 0.into(),
            state: Mutex::new(State { identity, threads, ..State::default() }),
        };
        notes.write_identity(&lock(&notes.state).identity);
        notes
    }

    pub fn place(&self) -> Option<Place> {
        self.file.as_ref().map(StatusFile::place)
    }

    pub fn identity(&self) -> Identity {
        lock(&self.state).identity.clone()
    }

    fn write_identity(&self, identity: &Identity) {
        let status = Status { identity: identity.clone(), stall: Stall::default() };
        self.file.iter().for_each(|file| file.write(&status));
    }

    /// Records the job's ranks on this host, each with whether rsamsh reaches it. Only the first call counts.
    pub fn survey(&self, ranks: impl Iterator<Item = (Name, bool)>) {
        let identity = &mut lock(&self.state).identity;
        if identity.on_host.is_empty() {
            for (name, is_reached) in ranks.chain([(Proc::own().name(), true)]) {
                identity.on_host.0.insert(name.rank());
                identity.neighbours.0.extend(is_reached.then_some(name.rank()));
            }
            self.write_identity(identity);
        }
    }
}

impl Runtime {
    /// The part of a wait that is due at every pause. It returns when the wait began, if a note on it is due.
    pub(crate) fn time_wait(&self, [since, next]: &mut Times) -> Option<Duration> {
        let now = now();
        if self.idle.has_stirred() {
            self.notes.quiet_since.store(now, Relaxed);
        }
        if *since == 0 {
            (*since, *next) = (now, now + FIRST_NOTE.as_nanos() as u64);
        }
        (now >= *next).then(|| {
            *next = now + NOTE_PERIOD.as_nanos() as u64;
            Duration::from_nanos(*since)
        })
    }

    /// Does that for a pause in `opal_progress`, and writes the note if one is due.
    pub(crate) fn note_pause_in_open_mpi(&self, caller: Caller) {
        OpenMpiWait::with_current(|wait| {
            if let Some(since) = self.time_wait(wait.times()) {
                self.note_wait(since, "a call of Open MPI's", |around, _| match wait.envelope() {
                    None => around.needs_of(Awaited::Requests(wait.requests())),
                    envelope => around.of_inner(envelope),
                });
            }
        });
        if caller == Caller::Test {
            let Notes { quiet_since, next_on_polling, .. } = &self.notes;
            let since = if self.idle.has_stirred() { 0 } else { quiet_since.load(Relaxed) };
            let next = next_on_polling.load(Relaxed).max(since + FIRST_NOTE.as_nanos() as u64);
            let mut times = [since, next];
            if let Some(since) = self.time_wait(&mut times) {
                next_on_polling.store(times[1], Relaxed);
                self.note_wait(since, "a call that polls", |around, call| around.of_polling(call));
            }
        }
    }

    /// Publishes that this thread has been in a wait `since` then. `describe` gets the name of the MPI function, which is
    /// `otherwise` if the stack does not show it.
    #[cold]
    pub(crate) fn note_wait(
        &self,
        since: Duration,
        otherwise: &str,
        describe: impl FnOnce(Circumstances<'_>, &str) -> Needs,
    ) {
        let functions = Functions::get();
        let call =
            functions.on_stack().and_then(|index| functions.name(index)).unwrap_or(otherwise);
        let quiet_since = Duration::from_nanos(self.notes.quiet_since.load(Relaxed));
        let mut stall = Stall { quiet_since, lost: self.lost_ranks(), ..Stall::default() };
        let (mut state, mut is_whole) = (lock(&self.notes.state), true);
        for client in self.clients() {
            let mut tries = (0..TRIES_TO_DESCRIBE).inspect(|_| std::thread::yield_now());
            is_whole &= client.describe(&mut stall) || tries.any(|_| client.describe(&mut stall));
        }
        let has_other_transport = self.has_other_transport();
        let is_finalizing = call == "MPI_Finalize";
        let needs = if is_finalizing {
            Needs::one(Need {
                peers: (0..state.identity.size).collect(),
                ..Need::of(What::Finalize)
            })
        } else {
            describe(Circumstances { underway: &stall.underway, has_other_transport }, call)
        };
        let wait = status::Wait {
            call: call.into(),
            since,
            seen: coarse_time(),
            blocks: needs.are_known && is_whole,
            needs: needs.all,
            needs_any: needs.needs_any,
        };
        let status =
            state.add(wait.clone(), Caller::current() != Caller::OwnWait && !is_finalizing, stall);
        if wait.seen < since + FIRST_NOTE + NOTE_PERIOD {
            explain(format_args!(
                "has waited {FIRST_NOTE:?} {}",
                status::describe_wait(&status, &wait)
            ));
        }
        self.notes.file.iter().for_each(|file| file.write(&status));
        self.look_for_deadlock(&mut state.lookout, &status);
    }

    fn lost_ranks(&self) -> Ranks {
        let (own, peers) = (Proc::own().name(), self.losses.peers());
        peers
            .into_iter()
            .filter_map(|peer| Name(self.node.label_of(peer)).rank_beside(own))
            .collect()
    }
}

impl State {
    /// Takes the calling thread's `wait` in place of its last, and returns the status with all that may still go on.
    fn add(&mut self, wait: status::Wait, is_in_open_mpi: bool, stall: Stall) -> Status {
        let is_multiple = opal::progress::is_thread_multiple();
        self.waits.retain(|_, (other, _)| is_multiple && other.seen + 3 * NOTE_PERIOD > wait.seen);
        self.waits.insert(thread_number(), (wait, is_in_open_mpi));
        let Count { active, parked } =
            if is_multiple { self.threads.count() } else { Count { active: 1, parked: 0 } };
        // While one thread polls in a wait of Open MPI's, others that wait there look parked, and say nothing.
        let may_hide = self.waits.values().any(|(_, is_in_open_mpi)| *is_in_open_mpi);
        let threads = if may_hide { active.saturating_add(parked) } else { active };
        let waits = self.waits.values().map(|(wait, _)| wait.clone()).collect();
        Status { identity: self.identity.clone(), stall: Stall { waits, threads, ..stall } }
    }
}
