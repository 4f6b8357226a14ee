//! One rank of a simulated job: a real `Pml` on a real `Node`, and a random MPI program that always can end.
//!
//! The program blocks only on a message that is sure to come, or in a send to a higher rank, so no ranks wait for
//! each other in a circle. After its random calls it receives whatever is left.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard};

use config::{Counts, LANES, MAX_PAYLOAD, Settings};
use opal::pml::call::{ANY_SOURCE, ANY_TAG, Kind};
use opal::pml::request::{Status, status};
use runtime::Threading;
use shm::{Node, Place, Region, User, lock};

use super::inner::Letter;
use super::model::{Address, History, Pattern, Query, Sent};
use super::scheduler::{clock, step};
use super::stand_ins::*;
use crate::incoming::{Fetch, Found};
use crate::pml::{Pml, Services};
use crate::wire::SHORT;

/// Context 0 has the ranks in order. `MIXED` has them in reverse, with only two on each host and one more that never
/// calls, and it has an alias. `PRIVATE` is like context 0, but the random programs leave it alone.
const MIXED: u32 = 1;
pub const PRIVATE: u32 = 2;
const COLLECTIVE_TAG: i32 = -7;
/// What a receive buffer holds until it is written to, and a send buffer once its send has completed.
const FILLER: u8 = 0xee;
/// So many bytes after each receive buffer must stay untouched too.
const GUARD: usize = 64;
const CALLS_PER_RANK: usize = 100;

thread_local! {
    /// The gets that the rank on this thread has started. They end at random polls, in any order.
    static GETS: RefCell<Vec<Fetch>> = RefCell::default();
}

fn maybe_finish_a_get(pml: &Pml) {
    let take_one = |gets: &mut Vec<Fetch>| {
        let at = fastrand::usize(..gets.len() + 4);
        (at < gets.len()).then(|| gets.swap_remove(at))
    };
    if let Some(Fetch { address, mut sink, key, .. }) = GETS.with_borrow_mut(take_one) {
        note("a get");
        sink.put(Buffer { address: address as usize, len: sink.len(), has_gaps: false }.source());
        pml.note_fetched(key);
    }
}

/// What outlasts the program: the PML, and the memory that peers may read.
pub struct Process {
    pub pml: Arc<Pml>,
    /// The buffer of the blocking sends that may go zero-copy.
    arena_block: Region,
    pub runtime: Runtime,
}

impl Process {
    /// Makes `count` processes. They are all connected and have mapped each other's arenas, so that their service
    /// threads, which the scheduler does not control, have no part in the run.
    pub fn connected(count: usize, settings: &Settings) -> Vec<Self> {
        let network = Arc::default();
        let all = Vec::from_iter((0..count).map(|world| {
            let (network, own) = (Arc::clone(&network), (count - 1 - world) as i32);
            Self::new(settings, world as u64, Tables { network, own, pml: Arc::default() })
        }));
        for (own, Self { pml, runtime: Runtime { node, .. }, .. }) in all.iter().enumerate() {
            let mut members = Vec::new();
            for other in &all {
                let peer = node.add_peer(other.runtime.node.address()).unwrap();
                let block = other.arena_block.address(0).addr() as u64;
                let is_mapped = |link: Arc<shm::Link>| {
                    link.arena()
                        .is_none_or(|arena| matches!(arena.find(block, 1), Place::Mapped(..)))
                };
                let is_ready = (0..100_000).any(|_| {
                    std::thread::sleep(std::time::Duration::from_micros(100));
                    node.link(peer).is_ok_and(is_mapped)
                });
                assert!(is_ready, "two nodes did not connect");
                members.push(Some(peer));
            }
            for context in [0, PRIVATE] {
                pml.add_routes(context, None, &members).unwrap();
            }
            // Unused communicators give each process another alias for `MIXED`.
            for unused in 0..own as u8 {
                pml.add_routes(PRIVATE + 1 + u32::from(unused), Some([unused; 16]), &members);
            }
            let on_host = |(world, peer): (usize, Option<_>)| peer.filter(|_| world / 2 == own / 2);
            let mixed = members.into_iter().enumerate().map(on_host).rev().chain([None]);
            pml.add_routes(MIXED, Some([0xff; 16]), &Vec::from_iter(mixed)).unwrap();
        }
        all
    }

    fn new(settings: &Settings, label: u64, tables: Tables) -> Self {
        let node = Node::open(settings, LANES, label, Counts::unread()).unwrap();
        let arena_block = node.arena().allocate(User::Program, MAX_PAYLOAD, 1).unwrap();
        let (settings, threading) = (settings.clone(), Threading::multiple());
        let runtime = Runtime { progress: Default::default(), node, settings, threading };
        let services = Services {
            make_request: || Spare,
            fetch: |get| GETS.with_borrow_mut(|gets| gets.push(get)),
        };
        let pml = Arc::new(Pml::new(&runtime, tables, services));
        pml.tables.pml.get_or_init(|| Arc::downgrade(&pml));
        let polled = Arc::clone(&pml);
        runtime.progress.get_or_init(|| {
            Box::new(move || {
                polled.poll();
                polled.tables.progress();
                polled.poll_remote(fastrand::bool());
                maybe_finish_a_get(&polled);
            })
        });
        Self { pml, arena_block, runtime }
    }
}

/// What all ranks of a run know.
#[derive(Default)]
pub struct Job {
    pub history: History,
    /// The number of ranks that still make random calls, plus the sends that have not ended, plus the messages that are
    /// neither received nor cancelled.
    pub unsettled: isize,
    /// Every buffer, kept to the end so that a late access shows as wrong bytes and not as a crash.
    memory: Vec<Vec<u8>>,
}

/// The index of an operation in the [`History`].
#[derive(Clone, Copy)]
enum Entry {
    Send(usize),
    Receive(usize),
}

/// A send or a receive whose end the program has not seen yet.
struct Operation {
    entry: Entry,
    call: Call,
}

pub struct Rank<'a> {
    process: &'a Process,
    job: &'a Mutex<Job>,
    own: i32,
    size: i32,
    /// No message is longer than this.
    longest: usize,
    active: Vec<(Operation, RequestHandle)>,
    /// What matched probes have taken, and the receives that are to get it.
    matched: Vec<(Operation, Found)>,
}

impl<'a> Rank<'a> {
    pub fn new(all: &'a [Process], own: usize, job: &'a Mutex<Job>, longest: usize) -> Self {
        let (process, size) = (&all[own], all.len() as i32);
        Self {
            process,
            job,
            own: own as i32,
            size,
            longest,
            active: Vec::new(),
            matched: Vec::new(),
        }
    }

    /// Runs the program, and returns the tally of this thread.
    pub fn run(mut self) -> Tally {
        // Ranks differ in how much they receive, so that either queue gets long in some runs.
        let sends = fastrand::u8(4..16);
        for _ in 0..CALLS_PER_RANK {
            step();
            match fastrand::u8(..28) {
                draw if draw < sends => self.send(),
                ..18 => self.receive(),
                18..20 => self.probe(),
                20 => self.receive_matched(),
                21..24 => self.cancel(),
                _ if fastrand::bool() => self.leave(),
                _ => (0..fastrand::u8(..8)).for_each(|_| self.process.runtime.poll()),
            }
            self.reap();
        }
        self.job().unsettled -= 1;
        self.receive_the_rest();
        TALLY.take()
    }

    /// Leaves MPI for a random time, during which the deputy polls.
    fn leave(&self) {
        IS_DEPUTY.set(true);
        for _ in 0..fastrand::u8(..32) {
            step();
            self.process.pml.poll_as_deputy();
            maybe_finish_a_get(&self.process.pml);
        }
        IS_DEPUTY.set(false);
    }

    /// The guard must be dropped before the next step, or the next rank to run would block on it.
    fn job(&self) -> MutexGuard<'a, Job> {
        lock(self.job)
    }

    /// The number that the rank `world` of context 0 has in `context`.
    fn rank_in(&self, context: u32, world: i32) -> i32 {
        if context == MIXED { self.size - 1 - world } else { world }
    }

    /// A length of any order of magnitude, or one beside a threshold between protocols.
    fn random_len(&self) -> usize {
        let Settings { eager_limit, chunk_size, .. } = self.process.runtime.settings;
        let edges = [0, SHORT, policy::tuning::ALWAYS_EAGER_MAX, eager_limit, chunk_size];
        let len = match fastrand::u8(..3) {
            0 => edges[fastrand::usize(..edges.len())] + fastrand::usize(..2),
            _ => fastrand::usize(..=self.longest) >> fastrand::u8(..12),
        };
        len.min(self.longest)
    }

    /// The address of a message from this rank.
    fn random_address(&self) -> Address {
        let (context, to) = (fastrand::u32(..=MIXED), fastrand::i32(0..self.size));
        let from = self.rank_in(context, self.own);
        Address { context, from, to, tag: [0, 0, 1, COLLECTIVE_TAG][fastrand::usize(..4)] }
    }

    /// A pattern that matches some message to this rank, and whether the rank may wait for that message.
    fn random_pattern(&self) -> (Pattern, bool) {
        let Address { context, from: to, to: from, tag } = self.random_address();
        let address = Address { context, from, to, tag };
        let from = Some(from).filter(|_| fastrand::u8(..3) > 0);
        let tag = Some(tag).filter(|tag| *tag < 0 || fastrand::u8(..3) > 0);
        (Pattern { context, from, to, tag }, self.job().history.is_sure_to_come(address))
    }

    fn allocate(&self, mut bytes: Vec<u8>) -> Buffer {
        let (address, len) = (bytes.as_mut_ptr().expose_provenance(), bytes.len());
        self.job().memory.push(bytes);
        Buffer { address, len, has_gaps: fastrand::u8(..4) == 0 }
    }

    fn send(&mut self) {
        let Process { pml, runtime, arena_block } = self.process;
        let address @ Address { context, to, tag, .. } = self.random_address();
        if pml.is_shared(context, to).is_none() {
            return self.send_remote(address);
        }
        let is_blocking = self.rank_in(context, to) > self.own && fastrand::bool();
        let is_in_arena = is_blocking && self.longest >= MAX_PAYLOAD && fastrand::bool();
        let len =
            if is_in_arena { MAX_PAYLOAD - fastrand::usize(..20_000) } else { self.random_len() };
        let mut data = vec![0; len];
        fastrand::Rng::new().fill(&mut data);
        let mut buffer = self.allocate(data.clone());
        if is_in_arena {
            buffer.address = arena_block.address(0).expose_provenance();
            buffer.sink().put(data.as_slice().into());
        }
        let kind = match fastrand::u8(..8) {
            0 => Kind::Buffered,
            1 | 2 => Kind::Synchronous,
            _ => Kind::Standard,
        };
        let call = Call { kind, buffer, communicator: Communicator(context), rank: to, tag };
        let (is_synchronous, is_cancellable) =
            (kind == Kind::Synchronous, !is_blocking && fastrand::bool());
        let mut job = self.job();
        let operation = Operation { entry: Entry::Send(job.history.sends.len()), call };
        job.history.sends.push(Sent { address, data, is_synchronous, is_cancellable, end: None });
        job.unsettled += 2;
        drop(job);

        let tallied = || {
            TALLY.with_borrow(|tally| {
                ["pml_rendezvous", "queued_sends"].map(|name| tally.get(name).copied())
            })
        };
        let before = tallied();
        let handle = if !is_blocking && fastrand::u8(..8) == 0 {
            Some(self.start_persistent(&call))
        } else if pml.send_short(&call) {
            note("the fast path");
            None
        } else if is_blocking {
            pml.send(runtime, &call).unwrap().unwrap();
            None
        } else {
            pml.start_send(runtime, &call).unwrap().unwrap()
        };
        let is_rts_sent = tallied()[0] != before[0] && tallied()[1] == before[1];
        if is_rts_sent && !is_blocking && !is_synchronous && len <= runtime.settings.eager_limit {
            note("a rendezvous forced by backpressure");
        }
        match handle {
            Some(handle) => self.active.push((operation, handle)),
            None => self.settle(operation, End { status: status(0, 0, 0, 0), at: clock() }),
        }
    }

    /// A send through the inner PML, which ends at once.
    fn send_remote(&self, address: Address) {
        let mut data = vec![0; self.random_len()];
        fastrand::Rng::new().fill(&mut data);
        self.process.pml.tables.send(address, data.clone());
        let end = Some(End { status: status(0, 0, 0, 0), at: clock() });
        let mut job = self.job();
        job.history.sends.push(Sent {
            address,
            data,
            is_synchronous: false,
            is_cancellable: false,
            end,
        });
        job.unsettled += 1;
    }

    /// `MPI_Irecv`, through whichever PML is to get it.
    fn start_receive(&self, call: &Call) -> RequestHandle {
        let pml = &self.process.pml;
        pml.start_receive(call).unwrap_or_else(|| match pml.hold_or_pass(call) {
            Ok(held) => {
                note("a held receive");
                held
            }
            Err(_passage) => pml.tables.post(call, call.rank, call.tag).unwrap().0,
        })
    }

    fn cancel_receive(&self, handle: &RequestHandle) {
        if !self.process.pml.tables.cancel(handle) {
            self.process.pml.cancel(Request(&handle.0));
        }
    }

    /// A probe of the inner PML, which gives the message too if it `is_matched`.
    fn probe_remote(
        &self,
        context: u32,
        query: [i32; 2],
        is_matched: bool,
    ) -> Option<(Status, Option<Letter>)> {
        let (pml, communicator) = (&self.process.pml, Communicator(context));
        pml.probe_remote(communicator, query, |rank, tag| {
            if is_matched {
                let letter = pml.tables.take(communicator, rank, tag)?;
                Some((letter.status(usize::MAX), Some(letter)))
            } else {
                Some((pml.tables.peek(&Probed::new(communicator), rank, tag)?, None))
            }
        })?
    }

    fn start_persistent(&self, call: &Call) -> RequestHandle {
        let Process { pml, runtime, .. } = self.process;
        let handle = pml.persist(call).unwrap();
        pml.restart(runtime, call, Pending(Arc::clone(&handle.0), status(0, 0, 0, 0))).unwrap();
        handle
    }

    /// Enters a receive in the history. Some are too short for their message.
    fn new_receive(&self, pattern: Pattern, at: u64) -> Operation {
        let len = if fastrand::u8(..4) == 0 { self.random_len() } else { self.longest };
        let call = Call {
            kind: Kind::Receive,
            buffer: Buffer { len, ..self.allocate(vec![FILLER; len + GUARD]) },
            communicator: Communicator(pattern.context),
            rank: pattern.from.unwrap_or(ANY_SOURCE),
            tag: pattern.tag.unwrap_or(ANY_TAG),
        };
        let queries = &mut self.job().history.queries;
        queries.push(Query { pattern, at, capacity: Some(len), data: Vec::new(), end: None });
        Operation { entry: Entry::Receive(queries.len() - 1), call }
    }

    fn receive(&mut self) {
        let Process { pml, runtime, .. } = self.process;
        let (pattern, may_block) = self.random_pattern();
        let operation @ Operation { call, .. } = self.new_receive(pattern, clock());
        let has_routes = pml.is_shared(pattern.context, ANY_SOURCE).is_some();
        if may_block
            && fastrand::bool()
            && let Some(status) = pml.receive(runtime, &call)
        {
            self.settle(operation, End { status, at: clock() });
        } else if has_routes && fastrand::u8(..8) == 0 {
            self.active.push((operation, self.start_persistent(&call)));
        } else {
            self.active.push((operation, self.start_receive(&call)));
        }
    }

    /// A plain or a matched probe, which waits if a message is sure to come.
    fn probe(&mut self) {
        let Process { pml, runtime, .. } = self.process;
        let ((pattern, may_block), is_matched) = (self.random_pattern(), fastrand::bool());
        let (source, tag) = (pattern.from.unwrap_or(ANY_SOURCE), pattern.tag.unwrap_or(ANY_TAG));
        let mut letter = None;
        let (at, status, found) = loop {
            let at = clock();
            if !is_matched && let Some(status) = pml.probe(pattern.context, source, tag) {
                note("a probe");
                break (at, status, None);
            } else if is_matched
                && let Some((status, found)) = pml.take(pattern.context, source, tag)
            {
                note("a matched probe");
                break (at, status, Some(found));
            } else if pml.is_shared(pattern.context, source) != Some(false)
                && let Some((status, taken)) =
                    self.probe_remote(pattern.context, [source, tag], is_matched)
            {
                note("a remote probe");
                letter = taken;
                break (at, status, None);
            } else if !may_block {
                return;
            }
            runtime.poll();
        };
        let end = Some(End { status, at });
        self.job().history.queries.push(Query {
            pattern,
            at,
            capacity: None,
            data: Vec::new(),
            end,
        });
        if let Some(found) = found {
            self.matched.push((self.new_receive(pattern, at), found));
        } else if let Some(letter) = letter {
            let operation = self.new_receive(pattern, at);
            let end = letter.deliver(operation.call.buffer);
            self.settle(operation, end);
        }
    }

    fn receive_matched(&mut self) {
        let Process { pml, runtime, .. } = self.process;
        let Some((operation @ Operation { call, .. }, found)) = self.matched.pop() else { return };
        if fastrand::bool() {
            let status = pml.receive_found(runtime, &call, found);
            self.settle(operation, End { status, at: clock() });
        } else {
            self.active.push((operation, pml.start_receive_found(&call, found)));
        }
    }

    /// Cancels one of the newest requests, since those are the likeliest to race with their match.
    fn cancel(&mut self) {
        let Some((operation, handle)) = self.active.iter().rev().nth(fastrand::usize(..4)) else {
            return;
        };
        if let Entry::Send(index) = operation.entry {
            if !self.job().history.sends[index].is_cancellable {
                return;
            }
            self.process.pml.cancel(Request(&handle.0));
            if handle.0.end.get().is_none() {
                note("a cancel that did not end its send at once");
            }
        } else {
            self.cancel_receive(handle);
        }
    }

    /// Settles the requests that have completed.
    fn reap(&mut self) {
        while let Some(at) = self.active.iter().position(|(_, handle)| handle.0.end.get().is_some())
        {
            let (operation, handle) = self.active.remove(at);
            self.settle(operation, *handle.0.end.get().unwrap());
        }
    }

    /// Does what a program may do after a completion: it overwrites a send buffer, or reads a receive buffer.
    fn settle(&self, Operation { entry, call: Call { buffer, .. } }: Operation, end: End) {
        let Status { _cancelled: cancelled, _ucount: count, MPI_ERROR: error, .. } = end.status;
        match entry {
            Entry::Send(index) => {
                buffer.sink().put(vec![FILLER; buffer.len].as_slice().into());
                self.job().history.sends[index].end = Some(end);
                self.job().unsettled -= 1 + cancelled as isize;
                note(if cancelled != 0 { "a cancelled send" } else { "a send" });
            }
            Entry::Receive(index) => {
                let mut data = Vec::new();
                Buffer { len: buffer.len + GUARD, ..buffer }.source().append_to(&mut data);
                let is_rest_untouched = data[count..] == vec![FILLER; data.len() - count];
                assert!(is_rest_untouched, "query {index} has written past its count");
                let mut job = self.job();
                let query = &mut job.history.queries[index];
                (query.data, query.end) = (data[..count].to_vec(), Some(end));
                job.unsettled -= 1 - cancelled as isize;
                drop(job);
                note(match (cancelled, error) {
                    (0, 0) => "a receive",
                    (0, _) => "a truncated receive",
                    _ => "a cancelled receive",
                });
            }
        }
    }

    /// Keeps wildcard receives posted until every message of the job is settled, and then cancels all that are left.
    fn receive_the_rest(&mut self) {
        let runtime = &self.process.runtime;
        while !self.matched.is_empty() {
            self.receive_matched();
        }
        let mut wildcards = Vec::from_iter([0, MIXED].into_iter().flat_map(|context| {
            let to = self.rank_in(context, self.own);
            [None, Some(COLLECTIVE_TAG)].map(|tag| (Pattern { context, from: None, to, tag }, None))
        }));
        while self.job().unsettled > 0 {
            for (pattern, posted) in &mut wildcards {
                if posted.as_deref().is_none_or(|state| Request(state).is_complete()) {
                    let operation = self.new_receive(*pattern, clock());
                    let handle = self.start_receive(&operation.call);
                    *posted = Some(Arc::clone(&handle.0));
                    self.active.push((operation, handle));
                }
            }
            runtime.poll();
            self.reap();
        }
        self.active.iter().for_each(|(_, handle)| self.cancel_receive(handle));
        self.reap();
    }
}
