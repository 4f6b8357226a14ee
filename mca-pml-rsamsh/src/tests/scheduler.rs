//! A seeded scheduler, which runs several tasks in one process and can pause any of them at any step.
//!
//! Each task has a thread, so it may block deep in a call, but only one task runs at a time. Control passes only in
//! [`step`], so the seed alone decides the interleaving.

use std::cell::OnceCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use fastrand::Rng;

/// A run that takes more steps than this is taken to hang.
const MOST_STEPS: u64 = 2_000_000;
/// A turn lasts up to 2 to this power steps.
const TURN_BITS: u32 = 7;
/// One turn in this many ends in a pause of up to 2 to the power `PAUSE_BITS` steps.
const TURNS_PER_PAUSE: u32 = 24;
const PAUSE_BITS: u32 = 12;

struct State {
    random: Rng,
    /// How many steps all tasks have taken.
    clock: u64,
    running: usize,
    turn_ends_at: u64,
    /// For each task, the step from which it may run again, or `None` once it has returned.
    ready_at: Vec<Option<u64>>,
    has_failed: bool,
}

struct Scheduler {
    state: Mutex<State>,
    /// Each task waits for its turn on its own condition variable.
    turns: Vec<Condvar>,
}

thread_local! {
    /// The scheduler and the number of the task, on a task's thread.
    static TASK: OnceCell<(Arc<Scheduler>, usize)> = const { OnceCell::new() };
}

impl State {
    /// A number from 1 to 2 to the power `bits`, in which each order of magnitude is about as likely.
    fn span(&mut self, bits: u32) -> u64 {
        let most = 1 << self.random.u32(..=bits);
        self.random.u64(1..=most)
    }
}

impl Scheduler {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the turn to a random task that is not paused. If all are paused, the clock skips ahead.
    fn pass_turn(&self, state: &mut State) {
        let Some(&soonest) = state.ready_at.iter().flatten().min() else { return };
        state.clock = state.clock.max(soonest);
        let is_ready = |task: &usize| state.ready_at[*task].is_some_and(|at| at <= state.clock);
        let ready = Vec::from_iter((0..self.turns.len()).filter(is_ready));
        state.running = ready[state.random.usize(..ready.len())];
        state.turn_ends_at = state.clock + state.span(TURN_BITS);
        self.turns[state.running].notify_one();
    }

    /// Blocks until it is the turn of `task`. If another task has failed, this one unwinds without a message.
    fn await_turn(&self, state: MutexGuard<'_, State>, task: usize) {
        let must_wait = |state: &mut State| state.running != task && !state.has_failed;
        let state = self.turns[task].wait_while(state, must_wait);
        if state.unwrap_or_else(PoisonError::into_inner).has_failed {
            std::panic::resume_unwind(Box::new("another task has failed"));
        }
    }
}

/// Passes the turn on when a task returns, and ends all other tasks when it panics.
struct Exit<'a>(&'a Scheduler, usize);

impl Drop for Exit<'_> {
    fn drop(&mut self) {
        let (Self(scheduler, task), mut state) = (&*self, self.0.lock());
        state.ready_at[*task] = None;
        if thread::panicking() {
            state.has_failed = true;
            scheduler.turns.iter().for_each(Condvar::notify_one);
        } else {
            scheduler.pass_turn(&mut state);
        }
    }
}

/// Runs `tasks` to their ends, and returns their results. Each task's `fastrand` functions are seeded from `seed` too.
pub fn run<T: Send>(seed: u64, tasks: Vec<impl FnOnce() -> T + Send>) -> Vec<T> {
    let (mut random, ready_at) = (Rng::with_seed(seed), vec![Some(0); tasks.len()]);
    let state = State {
        random: random.fork(),
        clock: 0,
        running: 0,
        turn_ends_at: 0,
        ready_at,
        has_failed: false,
    };
    let turns = tasks.iter().map(|_| Condvar::new()).collect();
    let scheduler = &Arc::new(Scheduler { state: Mutex::new(state), turns });
    thread::scope(|scope| {
        let threads = Vec::from_iter(tasks.into_iter().enumerate().map(|(number, task)| {
            let own_seed = random.u64(..);
            let body = move || {
                fastrand::seed(own_seed);
                TASK.with(|own| _ = own.set((Arc::clone(scheduler), number)));
                let _exit = Exit(scheduler, number);
                scheduler.await_turn(scheduler.lock(), number);
                task()
            };
            let builder = thread::Builder::new().name(format!("task {number} of seed {seed}"));
            builder.spawn_scoped(scope, body).unwrap()
        }));
        threads.into_iter().map(|thread| thread.join().expect("a task has failed")).collect()
    })
}

/// Marks a point at which the calling task may be paused. Outside a task it does nothing.
pub fn step() {
    TASK.with(|own| {
        let Some((scheduler, task)) = own.get() else { return };
        let mut state = scheduler.lock();
        state.clock += 1;
        assert!(state.clock < MOST_STEPS, "the tasks have not ended after {MOST_STEPS} steps");
        if state.clock >= state.turn_ends_at {
            if state.random.u32(..TURNS_PER_PAUSE) == 0 {
                state.ready_at[*task] = Some(state.clock + state.span(PAUSE_BITS));
            }
            scheduler.pass_turn(&mut state);
            scheduler.await_turn(state, *task);
        }
    });
}

/// How many steps all tasks have taken so far. Outside a task it is 0.
pub fn clock() -> u64 {
    TASK.with(|own| own.get().map_or(0, |(scheduler, _)| scheduler.lock().clock))
}
