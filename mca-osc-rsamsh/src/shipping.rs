//! Ships an operation on unmapped memory to its target as messages, and waits for shipped operations to complete.

use engine::{Input, Kind, Strided, Work};
use kernels::Word;
use opal::datatype::Runs;
use opal::window::{Win, WinRequest};
use policy::tuning;
use runtime::{OptionalLock, Reason, Runtime, Token, Wait};
use shm::{PeerId, Sink, Source, entry};

use crate::error::{Error, Result, code};
use crate::memory::{Locking, Remote};
use crate::operation::{ContiguousOp, Operation};
use crate::outstanding::Outstanding;

/// The shipped operations that await a reply, on all windows of the process.
#[derive(Default)]
struct Pending {
    peers: Vec<Outstanding<WinRequest>>,
    /// Their number over all peers, which the parameter `max_operations` limits.
    under_way: usize,
}

impl Pending {
    #[inline(always)]
    fn is_below_limit(&self, runtime: &Runtime) -> bool {
        self.under_way < runtime.settings.max_operations
    }
}

/// Ships the operations of all windows of a process. They are counted by peer and not by window, so a flush also waits
/// for other windows' earlier operations on that peer.
pub struct Shipping {
    pending: OptionalLock<Pending>,
    /// The callback that the runtime runs when an operation completes. It must find this `Shipping` and call
    /// [`Self::note_done`].
    done: fn(usize, bool),
}

impl Shipping {
    pub fn new(runtime: &Runtime, done: fn(usize, bool)) -> Self {
        Self { pending: OptionalLock::new(runtime.threading, Pending::default()), done }
    }

    /// Ships `len` contiguous bytes. A put, or an accumulate on private memory that fetches nothing, is posted if it is
    /// short and the ring has space: it goes as one message that needs no reply.
    #[inline(always)]
    pub fn ship_contiguous(
        &self,
        runtime: &Runtime,
        to: Remote,
        piece: ContiguousOp<'static>,
        len: usize,
    ) {
        let posted = match piece.kind {
            Kind::Put => {
                runtime.post(to.peer, &to.task(Work::Put(piece.input[0]), len, Locking::None, ()))
            }
            Kind::Vector(action) if !action.fetches && to.is_private => {
                let work = Work::Vector(action, piece.input[0], Sink::from(&mut [][..]));
                runtime.post(to.peer, &to.task(work, len, Locking::Accumulate, ()))
            }
            _ => None,
        };
        if posted.is_none() {
            self.start_contiguous(runtime, to, piece, len);
        }
    }

    /// Ships a contiguous operation that gets a reply. An accumulate on one element of up to 8 bytes goes as
    /// `Work::Atomic`, which holds its operands by value.
    #[inline(never)]
    fn start_contiguous(
        &self,
        runtime: &Runtime,
        to: Remote,
        piece: ContiguousOp<'static>,
        len: usize,
    ) {
        let ContiguousOp { kind, input: [input, compare], result } = piece;
        let work = match kind {
            Kind::Vector(action) if len == action.datatype.size() && len <= size_of::<u64>() => {
                let compare = if action.compares() { Word::bits(compare) } else { 0 };
                Work::Atomic(Word { action, operand: Word::bits(input), compare }, result)
            }
            Kind::Vector(action) => Work::Vector(action, input, result),
            Kind::Put => Work::Put(input),
            _ => Work::Get(result),
        };
        self.start(runtime, to, kind, work, len);
    }

    /// Ships the next `len` bytes of `operation` to the blocks of `to` that `runs` describes. Data with gaps goes in
    /// batches of `SHIPPED_BATCH` bytes, with a wait after every `SHIPPED_BATCHES_AHEAD` of them to bound the memory.
    pub fn carry(
        &self,
        runtime: &Runtime,
        to: Remote,
        operation: &mut Operation,
        mut runs: Runs,
        len: usize,
    ) -> Result {
        if runs.is_in_place() && operation.is_in_place() {
            self.ship_contiguous(runtime, to, operation.take_contiguous(len), len);
            return Ok(());
        }
        for (batch, done) in (0..len).step_by(tuning::SHIPPED_BATCH).enumerate() {
            if batch > 0 && batch.is_multiple_of(tuning::SHIPPED_BATCHES_AHEAD) {
                self.flush_locally(runtime, to.peer, || {
                    runtime.reason_for("a long one-sided call", to.peer)
                })?;
            }
            let len = tuning::SHIPPED_BATCH.min(len - done);
            let carried = if operation.has_input() { len } else { 0 };
            let input =
                operation.input.take_in_place(carried).map(Input::InPlace).unwrap_or_else(|| {
                    let mut packed = vec![0; carried];
                    operation.input.pack(packed.as_mut_slice().into());
                    Input::Packed(packed)
                });
            let (remote, output) =
                (runs.take(len, drop), operation.has_result().then(|| operation.result.take(len)));
            let (end, kind) = (remote.end(), operation.kind);
            self.start(
                runtime,
                to,
                kind,
                Work::Strided(Box::new(Strided { kind, remote, input, output })),
                end,
            );
        }
        Ok(())
    }

    /// Counts an operation and starts it, after waiting if `max_operations` are under way. The token's number has the
    /// batch in its upper 32 bits and the peer in its lower, for [`Self::note_done`].
    #[inline(always)]
    fn start(&self, runtime: &Runtime, to: Remote, kind: Kind, work: Work, end: usize) {
        let mut pending = self.pending.lock_prepared(
            |pending| pending.is_below_limit(runtime),
            || self.wait_until_below_limit(runtime),
        );
        pending.under_way += 1;
        let number =
            (entry(&mut pending.peers, to.peer).start() as usize) << u32::BITS | to.peer.index();
        drop(pending);
        let token = Token::Own { to: to.peer, done: self.done, number };
        let locking =
            if matches!(kind, Kind::Vector(_)) { Locking::Accumulate } else { Locking::None };
        let would_retry = false;
        runtime.start(to.task(work, end, locking, token), would_retry);
    }

    #[cold]
    fn wait_until_below_limit(&self, runtime: &Runtime) {
        runtime.wait_until(Reason::of("a one-sided call behind too many others"), || {
            self.pending.lock().is_below_limit(runtime)
        });
    }

    /// Counts the completion of the operation whose token has `number`, and completes the requests that waited for it.
    /// `pending` is unlocked meanwhile, since completing a request calls into Open MPI.
    #[inline(always)]
    pub fn note_done(&self, number: usize, has_succeeded: bool) {
        let (mut pending, peer) = (self.pending.lock(), number as u32 as usize);
        pending.under_way -= 1;
        pending.peers[peer].finish((number >> u32::BITS) as u32);
        pending.peers[peer].has_failed |= !has_succeeded;
        while let Some(request) = pending.peers[peer].take_finished() {
            let error = code(Error::ProcessFailed.unless(!pending.peers[peer].has_failed));
            pending = pending.unlocked(|| request.finish(error));
        }
    }

    /// Waits until every operation shipped to `peer` so far has taken effect there.
    ///
    /// Posted operations get no reply, so this watches the ring's credit pass them. After `FLUSH_WITHOUT_REPLY` it
    /// ships an empty put instead, since a wait for a reply can wake the target, sleep, and notice a death.
    #[inline(never)]
    pub fn flush(&self, runtime: &Runtime, peer: PeerId, reason: impl Fn() -> Reason) -> Result {
        if !runtime.are_posts_served(peer) {
            let wait = Wait { limit: Some(tuning::FLUSH_WITHOUT_REPLY), ..reason().into() };
            if runtime
                .wait(wait, || {
                    shm::spin_until(tuning::CREDIT_LOOKS_PER_POLL, || {
                        runtime.are_posts_served(peer)
                    })
                })
                .is_err()
            {
                self.start_contiguous(
                    runtime,
                    Remote::none(peer),
                    ContiguousOp::new(Kind::Put, Source::EMPTY, None),
                    0,
                );
            }
        }
        self.flush_locally(runtime, peer, reason)
    }

    /// Waits for the operations on `peer` that await a reply, after which the origin's buffers are free. Posted
    /// operations were copied when they were sent.
    #[inline(never)]
    pub fn flush_locally(
        &self,
        runtime: &Runtime,
        peer: PeerId,
        reason: impl Fn() -> Reason,
    ) -> Result {
        let mut pending = self.pending.lock();
        if let Some(batch) = entry(&mut pending.peers, peer).close(|| None) {
            let is_done = || self.pending.lock().peers[peer.index()].is_retired(batch);
            pending = pending.unlocked(|| runtime.wait_until(reason(), is_done));
        }
        Error::ProcessFailed.unless(!pending.peers[peer.index()].has_failed)
    }

    /// Returns a request that completes when [`Self::flush_locally`] would return, or `None` if nothing is outstanding
    /// on `peer`.
    pub fn request(&self, win: Win, peer: PeerId) -> Result<Option<*mut opal_sys::ompi_request_t>> {
        let (pending, mut made) = (&mut *self.pending.lock(), None);
        let outstanding = entry(&mut pending.peers, peer);
        Error::ProcessFailed.unless(!outstanding.has_failed)?;
        outstanding.close(|| Some(win.request()).inspect(|request| made = Some(request.as_ptr())));
        Ok(made)
    }
}
