//! What the tests put in the place of Open MPI's requests, communicators and datatypes, and of the runtime. Each type
//! has the methods of its namesake in `opal` or `runtime` that the protocols call.
//!
//! Most of them take a scheduler [`step`], so a rank can be paused in the middle of a protocol: with a slot reserved
//! but not filled, or with a message claimed but not copied.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use config::{Counter, Settings};
use opal::pml::call::{Envelope, Kind};
use opal::pml::request::{Status, status};
use runtime::{Interrupted, Reason, Threading, Wait};
use shm::{INLINE, Message, Node, Sink, Source};

use super::scheduler::{clock, step};
use crate::wire::{self, Rts};

/// How often each thing has happened, by its name.
pub type Tally = BTreeMap<&'static str, u64>;

thread_local! {
    /// The tally of the rank that runs on this thread.
    pub static TALLY: RefCell<Tally> = RefCell::default();
    /// Whether that rank is away, and the thread acts as its deputy.
    pub static IS_DEPUTY: Cell<bool> = Cell::default();
}

pub fn is_deputy() -> bool {
    IS_DEPUTY.get()
}

pub fn note(event: &'static str) {
    TALLY.with_borrow_mut(|tally| *tally.entry(event).or_default() += 1);
    step();
}

/// Tallies a record that a rank is about to read from a ring, as proof of the protocol that its sender took.
pub fn note_record(Message { tag, bytes, .. }: Message<'_>) {
    note(match tag {
        wire::EAGER if bytes.len() <= INLINE => "EAGER in a slot",
        wire::EAGER => "EAGER in a bulk buffer",
        wire::FIRST if bytes.len() <= INLINE => "FIRST in a slot",
        wire::FIRST => "FIRST in a bulk buffer",
        wire::NEXT => "NEXT",
        wire::RTS if bytes.len() > size_of::<Rts>() => "RTS with data",
        wire::RTS => "RTS",
        wire::CTS => "CTS",
        wire::DATA => "DATA",
        wire::FIN => "FIN",
        wire::CANCEL => "CANCEL",
        wire::CANCEL_ACK => "CANCEL_ACK",
        wire::ZERO_COPY => "ZERO_COPY",
        wire::INVITATION => "INVITATION",
        _ => panic!("a record has the unknown tag {tag}"),
    });
}

/// Adds rsamsh's counters to the tally, since the real ones are shared by all tests in the process.
pub struct Counts;
pub const COUNTS: Counts = Counts;

impl Counts {
    pub fn raise_alone(&self, counter: Counter) {
        note(counter.name());
    }

    pub fn add(&self, counter: Counter, count: u64) {
        (0..count).for_each(|_| note(counter.name()));
    }
}

/// A clock on which each step takes 0.1 ms. The PML reads it only while its budget is spent.
pub fn now() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    note("a poll with the budget spent");
    *START + Duration::from_micros(100 * clock())
}

pub struct Runtime {
    /// Polls the PML and the gets once.
    pub progress: OnceLock<Box<dyn Fn() + Send + Sync>>,
    pub node: Node,
    pub settings: Settings,
    pub threading: Threading,
}

impl Runtime {
    pub fn poll(&self) {
        step();
        self.progress.get().unwrap()();
    }

    pub fn hasten(&self) {}

    pub fn keep_own_moving(&self) {
        if fastrand::bool() {
            self.poll();
        }
    }

    /// A wait with a time limit gives up after a random number of polls.
    pub fn wait(
        &self,
        wait: Wait<'_>,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<(), Interrupted> {
        let mut polls = 0..wait.limit.map_or(u64::MAX, |_| fastrand::u64(..100));
        while !is_done() {
            polls.next().ok_or(Interrupted::TimedOut)?;
            self.poll();
        }
        Ok(())
    }

    pub fn wait_until(&self, reason: Reason, is_done: impl FnMut() -> bool) {
        self.wait(reason.into(), is_done).unwrap();
    }
}

pub use super::inner::{InnerRequest, Probed, Tables};

pub struct References;

pub fn need_of_message(_: Envelope) -> status::Need {
    status::Need::of(status::What::Other)
}

#[derive(Clone, Copy)]
pub struct Communicator(pub u32);

impl Communicator {
    pub fn context(self) -> u32 {
        self.0
    }
}

/// The memory of a call. Its owner keeps it allocated until the end of the run.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: usize,
    pub len: usize,
    /// The buffer claims not to be contiguous, as with a derived datatype, so it must be packed or unpacked.
    pub has_gaps: bool,
}

impl Buffer {
    pub fn source(self) -> Source<'static> {
        // SAFETY: the buffer stays allocated until the run ends, and the scheduler runs one thread at a time.
        unsafe { Source::from_raw(std::ptr::with_exposed_provenance(self.address), self.len) }
    }

    pub fn sink(self) -> Sink<'static> {
        // SAFETY: the buffer stays allocated until the run ends, and the scheduler runs one thread at a time.
        unsafe { Sink::from_raw(std::ptr::with_exposed_provenance_mut(self.address), self.len) }
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub kind: Kind,
    pub buffer: Buffer,
    pub communicator: Communicator,
    pub rank: i32,
    pub tag: i32,
}

impl Call {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn packer(&self) -> Packer {
        Packer { rest: self.buffer.source(), has_gaps: self.buffer.has_gaps }
    }

    pub fn in_place(&self) -> Option<Source<'static>> {
        self.packer().in_place()
    }

    pub fn unpacker(&self) -> Unpacker {
        Unpacker { rest: self.buffer.sink(), has_gaps: self.buffer.has_gaps }
    }
}

/// Packs plain bytes, and hides their address if they are to have gaps. The real packer links to Open MPI's datatypes.
pub struct Packer {
    rest: Source<'static>,
    has_gaps: bool,
}

impl From<Source<'static>> for Packer {
    fn from(rest: Source<'static>) -> Self {
        Self { rest, has_gaps: false }
    }
}

impl Packer {
    pub fn len(&self) -> usize {
        self.rest.len()
    }

    pub fn in_place(&self) -> Option<Source<'static>> {
        (!self.has_gaps).then_some(self.rest)
    }

    pub fn take_in_place(&mut self, len: usize) -> Option<Source<'static>> {
        step();
        (!self.has_gaps).then(|| self.rest.skip(len))
    }

    pub fn pack(&mut self, mut sink: Sink<'_>) {
        sink.put(self.rest.skip(sink.len()));
    }
}

/// Unpacks into plain bytes, and hides their address if they are to have gaps.
pub struct Unpacker {
    rest: Sink<'static>,
    has_gaps: bool,
}

impl Unpacker {
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn take_in_place(&mut self, len: usize) -> Option<Sink<'static>> {
        (!self.has_gaps).then(|| self.rest.skip(len))
    }

    pub fn unpack(&mut self, bytes: Source<'_>) {
        step();
        let len = bytes.len().min(self.remaining());
        self.rest.skip(len).put(bytes.slice(0..len));
    }

    pub fn unpack_from(&mut self, data: &mut Packer) {
        note("a rendezvous with the own rank");
        self.unpack(data.rest);
    }
}

/// The copy of a buffered send. The attached buffer always has room.
pub struct Space(Vec<u8>);

impl Space {
    pub fn on_heap(len: usize) -> Self {
        note("a buffered copy");
        Self(vec![0; len])
    }

    pub fn attached(_: Communicator, len: usize) -> Option<Self> {
        Some(Self::on_heap(len))
    }

    pub fn fill(&mut self, data: &mut Packer) -> Packer {
        let address = self.0.as_mut_ptr().expose_provenance();
        let copy = Buffer { address, len: self.0.len(), has_gaps: false };
        data.pack(copy.sink());
        copy.source().into()
    }

    /// Overwrites the copy, so that a receiver which reads it too late gets wrong bytes.
    ///
    /// # Safety
    /// Nothing that [`Self::fill`] has returned may be used again.
    pub unsafe fn give_back(mut self) {
        assert!(!is_deputy(), "the deputy has used the attached buffer");
        self.0.fill(0xdd);
        std::hint::black_box(&self.0);
    }
}

/// How a request has ended, and at which step.
#[derive(Clone, Copy)]
pub struct End {
    pub status: Status,
    pub at: u64,
}

pub struct RequestState {
    key: AtomicUsize,
    envelope: Envelope,
    pub end: OnceLock<End>,
}

pub struct Spare;
pub struct RequestHandle(pub Arc<RequestState>);
#[derive(Clone, Copy)]
pub struct Request<'a>(pub &'a RequestState);
pub struct Pending(pub Arc<RequestState>, pub Status);
pub struct Ended(Pending);

impl Spare {
    pub fn activate(self, call: &Call) -> Pending {
        Pending(self.persist(call).0, status(0, 0, 0, 0))
    }

    pub fn persist(self, call: &Call) -> RequestHandle {
        let Call { communicator: Communicator(context), rank, tag, .. } = *call;
        let envelope = Envelope { context, rank, tag, is_send: call.kind != Kind::Receive };
        // A recycled request has a stale key, which may well be that of another request.
        let key = fastrand::usize(..4).into();
        RequestHandle(Arc::new(RequestState { key, envelope, end: OnceLock::new() }))
    }
}

impl PartialEq for Request<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Request<'_> {
    pub fn is_complete(self) -> bool {
        self.0.end.get().is_some()
    }

    pub fn envelope(self) -> Envelope {
        self.0.envelope
    }

    pub fn set_key(self, key: usize) {
        self.0.key.store(key, Relaxed);
    }

    pub fn key(self) -> usize {
        self.0.key.load(Relaxed)
    }
}

impl Pending {
    pub fn request(&self) -> Request<'_> {
        Request(&self.0)
    }

    pub fn handle(&self) -> RequestHandle {
        RequestHandle(Arc::clone(&self.0))
    }

    pub fn set_status(&mut self, status: Status) {
        step();
        self.1 = status;
    }

    pub fn set_cancelled(&mut self) {
        self.1._cancelled = 1;
    }

    /// Some requests act as if they had a callback, and so complete only at the end of a poll.
    pub fn complete(self) -> Option<Ended> {
        // The model needs the exact step of a cancel.
        if self.1._cancelled == 0 && fastrand::u8(..8) == 0 {
            return Some(Ended(self));
        }
        self.end();
        None
    }

    /// No request is internal here.
    pub fn complete_if_internal(self) -> Result<(), Self> {
        note("a request finished by the deputy");
        Err(self)
    }

    fn end(self) {
        assert!(!is_deputy(), "the deputy has completed a request");
        let is_first = self.0.end.set(End { status: self.1, at: clock() }).is_ok();
        assert!(is_first, "a request has completed twice");
    }
}

impl Ended {
    pub fn resolve(self) -> Result<(Spare, References), impl FnOnce()> {
        Err(move || self.0.end())
    }
}

pub fn block(call: &Call, run: impl FnOnce(Pending, Request<'_>)) -> Status {
    let pending = Spare.activate(call);
    let state = pending.handle().0;
    run(pending, Request(&state));
    state.end.get().expect("a blocking call has returned before its request completed").status
}
