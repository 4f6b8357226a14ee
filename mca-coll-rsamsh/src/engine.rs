//! Advances the non-blocking and persistent collectives of this process, whenever the runtime polls.
//!
//! Each channel has a queue of requests, of which it runs the first. No lock is held while a schedule runs, since that
//! may call the PML or the program, which may poll again. The deputy advances schedules too, but leaves their requests for
//! the rank to complete.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_int;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use opal::communicator::Communicator;
use policy::tuning;
use runtime::{Client, Guard, OptionalLock, Runtime, Threading, Unfinished, is_deputy, needs};
use schedules::{Call, CallKind};
use shm::{PeerId, PollSet};
use slab::Slab;
use status::{Need, Stall, Text};

use crate::channel::{Channel, Purpose, error_code};
use crate::job::{Job, Movers, QueueId, Request, Work};
use crate::runner::{self, Runner};
use crate::site::Site;

/// The value of `Engine::awaited` while a schedule has named no rank.
const NOBODY: usize = usize::MAX;

/// Who can get a stopped schedule going again.
struct Stop {
    site: Arc<Site>,
    movers: Movers,
    /// The rank that it waits for, or [`NOBODY`].
    awaited: usize,
}

impl Stop {
    fn new(site: Arc<Site>, movers: Movers) -> Self {
        Self { site, movers, awaited: NOBODY }
    }

    /// The awaited peer, if its deputy could help. The communicator is then on one host, so ranks are members.
    fn awaited_peer(&self) -> Option<PeerId> {
        self.site.peers.as_ref()?.get(self.awaited).copied().filter(|_| self.movers != Movers::Rank)
    }
}

struct Queue {
    communicator: Communicator,
    /// The number and the purpose of the channel.
    channel: (u32, Purpose),
    /// That of the current request.
    kind: CallKind,
    stop: Stop,
    /// This is `None` while a thread runs the channel.
    runner: Option<Box<dyn Runner>>,
    is_busy: bool,
    /// The requests behind the current one.
    waiting: VecDeque<(Request, Movers, CallKind)>,
}

impl Queue {
    /// What the current request waits for. The collectives by which Open MPI makes a communicator get no name.
    fn need(&self) -> Need {
        let (name, (number, purpose)) = (self.kind.name(), self.channel);
        let name = match purpose {
            Purpose::NonBlocking => format!("MPI_I{}", name["MPI_".len()..].to_lowercase()),
            Purpose::Persistent => format!("the persistent {name}"),
            _ => String::new(),
        };
        let rank = Some(self.stop.awaited).filter(|rank| *rank != NOBODY);
        needs::of_collective(self.communicator, rank, Some((number, Text(name))))
    }
}

// SAFETY: one thread at a time has the runner. Its schedule points only to the program's buffers and to Open MPI's
// objects, which MPI lets any thread that runs progress use.
unsafe impl Send for Queue {}

/// Work that no request stands for, and that ends by itself.
struct Task(Pin<Box<dyn Future<Output = ()>>>, Stop);

// SAFETY: as for a queue's runner.
unsafe impl Send for Task {}

#[derive(Default)]
struct State {
    /// The tasks that no thread is running.
    tasks: VecDeque<Task>,
    /// The number of all tasks.
    task_count: usize,
    queues: Slab<Queue>,
    /// The busy queues that no thread is running, in the order in which they are polled.
    stopped: VecDeque<QueueId>,
    /// The requests that the deputy has run to their end, with their MPI error codes.
    ended: Vec<(Request, c_int)>,
    /// Unused requests. None is freed before MPI ends, since the bindings look at a request once more after freeing it.
    spare: Vec<Request>,
}

impl State {
    fn stops(&self) -> impl Iterator<Item = &Stop> {
        let queues = self.stopped.iter().map(|id| &self.queues[id.0].stop);
        queues.chain(self.tasks.iter().map(|Task(_, stop)| stop))
    }
}

pub struct Engine {
    state: OptionalLock<State>,
    /// The number of busy queues, tasks and `ended` requests. It changes only under the lock, and lets an idle poll do without that.
    busy: AtomicUsize,
    /// Counts the steps that schedules take. Threads may miscount, since only a change matters.
    steps: AtomicUsize,
    /// When a schedule last took a step amid long data.
    streamed: OptionalLock<Option<Instant>>,
    /// The schedule that stopped last waits for a step that all other ranks of this core have reached.
    is_last_on_core: AtomicBool,
    /// The rank that the schedule which stopped last waits for. Threads may mix these up, until the next poll.
    awaited: AtomicUsize,
    joining: Once,
}

/// The waker of a poll before a sleep. It notes that the rank must stay awake.
#[derive(Default)]
struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Engine {
    pub fn new(threading: Threading) -> Self {
        let (busy, steps, is_last_on_core) = Default::default();
        Self {
            state: OptionalLock::new(threading, State::default()),
            busy,
            steps,
            streamed: OptionalLock::new(threading, None),
            is_last_on_core,
            awaited: NOBODY.into(),
            joining: Once::new(),
        }
    }

    /// Has the runtime poll the engine from now on.
    fn join(self: &Arc<Self>, runtime: &Runtime) {
        self.joining.call_once(|| {
            runtime.add_client(self.clone());
            runtime.join_progress();
        });
    }

    /// Runs `task`, which exchanges messages among the ranks of `site`, in the background.
    pub fn spawn(
        self: &Arc<Self>,
        runtime: &Runtime,
        site: Arc<Site>,
        movers: Movers,
        task: impl Future<Output = ()> + 'static,
    ) {
        self.join(runtime);
        let mut state = self.state.lock();
        state.task_count += 1;
        self.busy.store(self.busy.load(Relaxed) + 1, Relaxed);
        drop(state);
        self.advance_task(Task(Box::pin(task), Stop::new(site, movers)), Waker::noop());
        runtime.note_started();
    }

    /// Returns whether the task has ended.
    fn advance_task(&self, mut task: Task, waker: &Waker) -> bool {
        let has_ended = task.1.movers.include_caller()
            && task.0.as_mut().poll(&mut Context::from_waker(waker)).is_ready();
        task.1.awaited = self.take_awaited();
        let mut state = self.state.lock();
        if has_ended {
            state.task_count -= 1;
            self.busy.store(self.busy.load(Relaxed) - 1, Relaxed);
        } else {
            state.tasks.push_back(task);
        }
        has_ended
    }

    /// Gives `channel` a queue.
    pub fn add_queue(self: &Arc<Self>, runtime: &Runtime, channel: Channel) -> QueueId {
        self.join(runtime);
        let queue = Queue {
            communicator: channel.communicator(),
            channel: (channel.number, channel.purpose),
            kind: CallKind::Barrier,
            stop: Stop::new(channel.site.clone(), Movers::Rank),
            runner: Some(runner::for_channel(channel)),
            is_busy: false,
            waiting: VecDeque::new(),
        };
        QueueId(self.state.lock().queues.insert(queue))
    }

    /// Drops a queue with its channel. A queue is busy here only if the program ends MPI with a collective under way.
    /// It is then leaked, since messages may still arrive in its schedule.
    pub fn remove_queue(&self, QueueId(key): QueueId) {
        let mut state = self.state.lock();
        let Some(queue) = state.queues.try_remove(key) else { return };
        if queue.is_busy {
            state.stopped.retain(|QueueId(other)| *other != key);
            self.busy.store(self.busy.load(Relaxed) - 1, Relaxed);
            std::mem::forget(queue);
        } else {
            drop(state);
        }
    }

    /// Removes the queues that the program has left behind, as the component closes.
    pub fn clear(&self) {
        let keys = Vec::from_iter(self.state.lock().queues.iter().map(|(key, _)| QueueId(key)));
        keys.into_iter().for_each(|queue| self.remove_queue(queue));
        let mut state = self.state.lock();
        state.tasks.drain(..).for_each(std::mem::forget);
        state.ended.drain(..).for_each(std::mem::forget);
        state.spare.clear();
    }

    pub fn take_request(&self) -> Request {
        let spare = self.state.lock().spare.pop();
        spare.unwrap_or_else(|| Request::new(Job::default()))
    }

    pub fn give_back(&self, request: Request) {
        self.state.lock().spare.push(request);
    }

    /// Tells the engine that a schedule has got further, so that a rank in a long collective is not taken for idle.
    /// `is_streaming` says that it is amid long data, for which it waits on ranks that run on other cores.
    #[inline(always)]
    pub fn note_step(&self, is_streaming: bool) {
        if is_streaming {
            *self.streamed.lock() = Some(Instant::now());
        }
        self.steps.store(self.steps.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Tells the engine that a schedule is about to stop, in a step that all other ranks of this core have reached.
    pub fn note_last_on_core(&self) {
        self.is_last_on_core.store(true, Relaxed);
    }

    /// Tells the engine that a schedule is about to stop, since it waits for `rank`.
    #[inline(always)]
    pub fn note_awaited(&self, rank: usize) {
        self.awaited.store(rank, Relaxed);
    }

    fn take_awaited(&self) -> usize {
        let rank = self.awaited.load(Relaxed);
        self.awaited.store(NOBODY, Relaxed);
        rank
    }

    /// Activates `request`, and runs it as far as it goes unless its channel is busy.
    pub fn start(&self, runtime: &Runtime, mut request: Request) {
        request.activate();
        let Some(&Work { queue: id, mut movers, call: Call { kind, .. }, .. }) =
            request.job().work.as_ref()
        else {
            return request.complete(error_code(Ok(())));
        };
        let mut state = self.state.lock();
        let queue = &mut state.queues[id.0];
        if std::mem::replace(&mut queue.is_busy, true) {
            request.job().for_forming.add_communicator(queue.communicator);
            movers.note_mode();
            queue.waiting.push_back((request, movers, kind));
            drop(state);
            return runtime.note_started();
        }
        (queue.stop.movers, queue.kind) = (movers, kind);
        let mut runner = queue.runner.take().expect("an idle queue has no runner");
        self.busy.store(self.busy.load(Relaxed) + 1, Relaxed);
        drop(state);
        runner.start(request);
        self.advance(id, runner, Waker::noop());
        if self.has_unfinished() {
            runtime.note_started();
        }
    }

    /// Runs the requests of the queue `id` until one has to wait or none is left. Returns how many have ended.
    fn advance(&self, id: QueueId, mut runner: Box<dyn Runner>, waker: &Waker) -> usize {
        for ended in 0.. {
            self.is_last_on_core.store(false, Relaxed);
            let polled = runner.poll(&mut Context::from_waker(waker));
            let mut state = self.state.lock();
            let queue = &mut state.queues[id.0];
            let Poll::Ready((request, outcome)) = polled else {
                (queue.runner, queue.stop.awaited) = (Some(runner), self.take_awaited());
                queue.stop.movers.note_mode();
                state.stopped.push_back(id);
                return ended;
            };
            // The queue is put in order first, since another thread may free it as soon as the request is complete.
            let Some((next, movers, kind)) = queue.waiting.pop_front() else {
                (queue.runner, queue.is_busy) = (Some(runner), false);
                self.busy.store(self.busy.load(Relaxed) - 1, Relaxed);
                self.complete(state, request, error_code(outcome));
                return ended + 1;
            };
            (queue.stop.movers, queue.kind) = (movers, kind);
            runner.start(next);
            if !movers.include_caller() {
                queue.runner = Some(runner);
                state.stopped.push_back(id);
                self.complete(state, request, error_code(outcome));
                return ended + 1;
            }
            self.complete(state, request, error_code(outcome));
        }
        unreachable!("a queue has run more requests than can be counted")
    }

    /// Releases the lock and completes `request`, or on the deputy leaves that to the rank's next poll.
    #[inline(always)]
    fn complete(&self, mut state: Guard<'_, State>, request: Request, error: c_int) {
        if is_deputy() {
            state.ended.push((request, error));
            self.busy.store(self.busy.load(Relaxed) + 1, Relaxed);
        } else {
            drop(state);
            request.complete(error);
        }
    }

    /// Completes the requests that the deputy has ended, and returns their number.
    #[cold]
    fn complete_ended(&self) -> usize {
        let mut state = self.state.lock();
        let ended = std::mem::take(&mut state.ended);
        self.busy.store(self.busy.load(Relaxed) - ended.len(), Relaxed);
        drop(state);
        let count = ended.len();
        ended.into_iter().for_each(|(request, error)| request.complete(error));
        count
    }

    /// Advances every task and every stopped queue once. Returns 0 only if no schedule has got any further.
    #[inline(never)]
    fn poll(&self, waker: &Waker) -> usize {
        let (steps, mut ended) = (self.steps.load(Relaxed), 0);
        let (queues, tasks, has_ended) = self
            .state
            .peek(|state| (state.stopped.len(), state.tasks.len(), !state.ended.is_empty()));
        if has_ended && !is_deputy() {
            ended += self.complete_ended();
        }
        for _ in 0..tasks {
            let Some(task) = self.state.lock().tasks.pop_front() else { break };
            ended += usize::from(self.advance_task(task, waker));
        }
        for _ in 0..queues {
            let mut state = self.state.lock();
            let Some(id) = state.stopped.pop_front() else { break };
            if !state.queues[id.0].stop.movers.include_caller() {
                state.stopped.push_back(id);
                continue;
            }
            let runner = state.queues[id.0].runner.take().expect("a stopped queue has no runner");
            drop(state);
            ended += self.advance(id, runner, waker);
        }
        ended + usize::from(self.steps.load(Relaxed) != steps)
    }
}

impl Client for Engine {
    fn progress(&self, _: &Runtime) -> usize {
        if self.has_unfinished() { self.poll(Waker::noop()) } else { 0 }
    }

    fn deputize(&self, runtime: &Runtime) -> usize {
        self.progress(runtime)
    }

    /// A schedule that another thread is running counts, since it may stop again.
    fn left_for_deputy(&self) -> Unfinished {
        let state = self.state.lock();
        let is_any_running = state.stops().count() + state.ended.len() < self.busy.load(Relaxed);
        if is_any_running || state.stops().any(|stop| stop.movers.include_caller()) {
            Unfinished::Work
        } else {
            Unfinished::Nothing
        }
    }

    fn name_awaited(&self, peers: &mut Vec<PeerId>) {
        self.state.peek(|state| peers.extend(state.stops().filter_map(Stop::awaited_peer)));
    }

    fn describe(&self, stall: &mut Stall) -> bool {
        let describe = |state: &mut State| {
            let busy = state.queues.iter().filter(|(_, queue)| queue.is_busy);
            stall.underway.extend(busy.map(|(_, queue)| queue.need()));
        };
        self.state.update_quietly(describe).is_some()
    }

    /// Polls each schedule once more, so that it asks to be woken. One that is being run cannot be asked.
    fn prepare_to_sleep(&self) -> bool {
        let are_all_stopped = self
            .state
            .peek(|state| state.stopped.len() + state.tasks.len() == self.busy.load(Relaxed));
        let alarm = Arc::new(Alarm::default());
        self.poll(&alarm.clone().into()) == 0 && are_all_stopped && !alarm.0.load(Relaxed)
    }

    fn add_to(&self, _: &mut PollSet) -> bool {
        !self.has_unfinished()
    }

    fn has_unfinished(&self) -> bool {
        self.busy.load(Relaxed) > 0
    }

    fn is_streaming(&self) -> bool {
        self.has_unfinished()
            && self
                .streamed
                .peek(|last| last.is_some_and(|last| last.elapsed() < tuning::STREAM_PATIENCE))
    }

    fn has_background_work(&self) -> bool {
        self.state.peek(|state| state.task_count > 0)
    }

    fn is_last_on_core(&self) -> bool {
        self.busy.load(Relaxed) == 1 && self.is_last_on_core.load(Relaxed)
    }

    fn has_queued(&self, _: &dyn Fn(PeerId) -> bool) -> bool {
        false
    }

    fn catch_up(&self, _: &Runtime) {}

    fn forget(&self, _: PeerId) {}
}
