//! Carrying an operation by sending it to its target, and waiting for those that have been sent.

use engine::{Input, Kind, Strided, Word, Work, entry};
use opal::datatype::Runs;
use opal::window::{Win, WinRequest};
use runtime::{Gate, Runtime, Token};
use shm::{PeerId, Sink, Source};

use crate::error::{Error, Result, code};
use crate::memory::Remote;
use crate::operation::Operation;
use crate::outstanding::Outstanding;

/// Bytes with gaps are described, and packed if need be, this many at a time.
const BATCH: usize = 64 * 1024;
/// An operation waits after so many of those, which bounds its memory.
const BATCHES_AHEAD: usize = 32;

#[derive(Default)]
struct Books {
    peers: Vec<Outstanding<WinRequest>>,
    under_way: usize,
}

/// What all windows of a process share.
pub struct Shipping {
    books: Gate<Books>,
    /// Calls [`Self::note_done`].
    done: fn(usize, bool),
}

impl Shipping {
    pub fn new(runtime: &Runtime, done: fn(usize, bool)) -> Self {
        Self { books: Gate::new(runtime.threading, Books::default()), done }
    }

    #[inline(always)]
    pub fn carry(
        &self,
        runtime: &Runtime,
        to: Remote,
        operation: &mut Operation,
        runs: Runs,
        len: usize,
    ) -> Result {
        if !(runs.is_in_place() && operation.is_in_place()) {
            return self.carry_strided(runtime, to, operation, runs, len);
        }
        let input = operation.has_input().then(|| operation.input.take_in_place(len)).flatten();
        let result = operation.has_result().then(|| operation.result.take_in_place(len)).flatten();
        let (input, result) =
            (input.unwrap_or(Source::EMPTY), result.unwrap_or(Sink::from(&mut [][..])));
        let work = match operation.kind {
            Kind::Vector(action) if len == action.datatype.size() && len <= size_of::<u64>() => {
                let compare = operation.compare.map_or(0, Word::bits);
                Work::Atomic(Word { action, operand: Word::bits(input), compare }, result)
            }
            Kind::Vector(action) => Work::Vector(action, input, result),
            Kind::Put => Work::Put(input),
            _ => Work::Get(result),
        };
        self.start(runtime, to, operation.kind, work, len);
        Ok(())
    }

    #[inline(never)]
    fn carry_strided(
        &self,
        runtime: &Runtime,
        to: Remote,
        operation: &mut Operation,
        mut runs: Runs,
        len: usize,
    ) -> Result {
        for (batch, done) in (0..len).step_by(BATCH).enumerate() {
            if batch > 0 && batch.is_multiple_of(BATCHES_AHEAD) {
                self.flush(runtime, to.peer)?;
            }
            let len = BATCH.min(len - done);
            let carried = if operation.has_input() { len } else { 0 };
            let input =
                operation.input.take_in_place(carried).map(Input::InPlace).unwrap_or_else(|| {
                    let mut packed = vec![0; carried];
                    operation.input.pack(packed.as_mut_slice().into());
                    Input::Packed(packed)
                });
            let (remote, output) =
                (runs.take(len), operation.has_result().then(|| operation.result.take(len)));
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

    #[inline(never)]
    fn start(&self, runtime: &Runtime, to: Remote, kind: Kind, work: Work, end: usize) {
        let has_room = |books: &mut Books| books.under_way < runtime.settings.max_operations;
        let mut books = self
            .books
            .enter_prepared(has_room, || runtime.wait_until(|| has_room(&mut self.books.enter())));
        books.under_way += 1;
        let number =
            (entry(&mut books.peers, to.peer).start() as usize) << u32::BITS | to.peer.index();
        drop(books);
        let token = Token::Own { to: to.peer, done: self.done, number };
        runtime.start(to.task(work, end, matches!(kind, Kind::Vector(_)), token), false);
    }

    #[inline(always)]
    pub fn note_done(&self, number: usize, has_succeeded: bool) {
        let (mut books, peer) = (self.books.enter(), number as u32 as usize);
        books.under_way -= 1;
        books.peers[peer].finish((number >> u32::BITS) as u32);
        books.peers[peer].has_failed |= !has_succeeded;
        while let Some(request) = books.peers[peer].take_finished() {
            let error = code(Error::ProcessFailed.unless(!books.peers[peer].has_failed));
            books = books.open_during(|| request.finish(error));
        }
    }

    /// Waits until all that has been shipped to `peer` so far has completed.
    #[inline(never)]
    pub fn flush(&self, runtime: &Runtime, peer: PeerId) -> Result {
        let mut books = self.books.enter();
        if let Some(batch) = entry(&mut books.peers, peer).close(|| None) {
            let is_done = || self.books.enter().peers[peer.index()].is_retired(batch);
            books = books.open_during(|| runtime.wait_until(is_done));
        }
        Error::ProcessFailed.unless(!books.peers[peer.index()].has_failed)
    }

    /// A request that completes then, unless that is now.
    pub fn request(&self, win: Win, peer: PeerId) -> Result<Option<*mut opal_sys::ompi_request_t>> {
        let (books, mut made) = (&mut *self.books.enter(), None);
        let outstanding = entry(&mut books.peers, peer);
        Error::ProcessFailed.unless(!outstanding.has_failed)?;
        outstanding.close(|| Some(win.request()).inspect(|request| made = Some(request.as_ptr())));
        Ok(made)
    }
}
