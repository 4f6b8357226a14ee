//! Carrying an operation by sending it to its target, and waiting for those that have been sent.

use engine::{Input, Kind, Strided, Work};
use kernels::Word;
use opal::datatype::Runs;
use opal::window::{Win, WinRequest};
use policy::tuning;
use runtime::{OptionalLock, Reason, Runtime, Token, Wait};
use shm::{PeerId, Sink, Source, entry};

use crate::error::{Error, Result, code};
use crate::memory::Remote;
use crate::operation::{Operation, Piece};
use crate::outstanding::Outstanding;

#[derive(Default)]
struct Books {
    peers: Vec<Outstanding<WinRequest>>,
    under_way: usize,
}

impl Books {
    #[inline(always)]
    fn has_room(&self, runtime: &Runtime) -> bool {
        self.under_way < runtime.settings.max_operations
    }
}

/// What all windows of a process share.
pub struct Shipping {
    books: OptionalLock<Books>,
    /// Calls [`Self::note_done`].
    done: fn(usize, bool),
}

impl Shipping {
    pub fn new(runtime: &Runtime, done: fn(usize, bool)) -> Self {
        Self { books: OptionalLock::new(runtime.threading, Books::default()), done }
    }

    /// Carries `len` bytes that have no gaps.
    #[inline(always)]
    pub fn carry_piece(&self, runtime: &Runtime, to: Remote, piece: Piece<'static>, len: usize) {
        let posted = match piece.kind {
            Kind::Put => runtime.post(to.peer, &to.task(Work::Put(piece.input[0]), len, false, ())),
            Kind::Vector(action) if !action.fetches && to.is_private => {
                let work = Work::Vector(action, piece.input[0], Sink::from(&mut [][..]));
                runtime.post(to.peer, &to.task(work, len, true, ()))
            }
            _ => None,
        };
        if posted.is_none() {
            self.start_piece(runtime, to, piece, len);
        }
    }

    #[inline(never)]
    fn start_piece(&self, runtime: &Runtime, to: Remote, piece: Piece<'static>, len: usize) {
        let Piece { kind, input: [input, compare], result } = piece;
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

    pub fn carry(
        &self,
        runtime: &Runtime,
        to: Remote,
        operation: &mut Operation,
        mut runs: Runs,
        len: usize,
    ) -> Result {
        if runs.is_in_place() && operation.is_in_place() {
            self.carry_piece(runtime, to, operation.take_piece(len), len);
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

    #[inline(always)]
    fn start(&self, runtime: &Runtime, to: Remote, kind: Kind, work: Work, end: usize) {
        let mut books = self
            .books
            .lock_prepared(|books| books.has_room(runtime), || self.wait_for_room(runtime));
        books.under_way += 1;
        let number =
            (entry(&mut books.peers, to.peer).start() as usize) << u32::BITS | to.peer.index();
        drop(books);
        let token = Token::Own { to: to.peer, done: self.done, number };
        runtime.start(to.task(work, end, matches!(kind, Kind::Vector(_)), token), false);
    }

    #[cold]
    fn wait_for_room(&self, runtime: &Runtime) {
        runtime.wait_until(Reason::of("a one-sided call behind too many others"), || {
            self.books.lock().has_room(runtime)
        });
    }

    #[inline(always)]
    pub fn note_done(&self, number: usize, has_succeeded: bool) {
        let (mut books, peer) = (self.books.lock(), number as u32 as usize);
        books.under_way -= 1;
        books.peers[peer].finish((number >> u32::BITS) as u32);
        books.peers[peer].has_failed |= !has_succeeded;
        while let Some(request) = books.peers[peer].take_finished() {
            let error = code(Error::ProcessFailed.unless(!books.peers[peer].has_failed));
            books = books.unlocked(|| request.finish(error));
        }
    }

    /// Waits until all that has been shipped to `peer` so far has taken effect.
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
                self.start_piece(
                    runtime,
                    Remote::none(peer),
                    Piece::new(Kind::Put, Source::EMPTY, None),
                    0,
                );
            }
        }
        self.flush_locally(runtime, peer, reason)
    }

    /// Waits only for those that still use this rank's buffers.
    #[inline(never)]
    pub fn flush_locally(
        &self,
        runtime: &Runtime,
        peer: PeerId,
        reason: impl Fn() -> Reason,
    ) -> Result {
        let mut books = self.books.lock();
        if let Some(batch) = entry(&mut books.peers, peer).close(|| None) {
            let is_done = || self.books.lock().peers[peer.index()].is_retired(batch);
            books = books.unlocked(|| runtime.wait_until(reason(), is_done));
        }
        Error::ProcessFailed.unless(!books.peers[peer.index()].has_failed)
    }

    /// A request that completes then, unless that is now.
    pub fn request(&self, win: Win, peer: PeerId) -> Result<Option<*mut opal_sys::ompi_request_t>> {
        let (books, mut made) = (&mut *self.books.lock(), None);
        let outstanding = entry(&mut books.peers, peer);
        Error::ProcessFailed.unless(!outstanding.has_failed)?;
        outstanding.close(|| Some(win.request()).inspect(|request| made = Some(request.as_ptr())));
        Ok(made)
    }
}
