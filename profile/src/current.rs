//! Follows the MPI call that a thread is in: when it began, what it moves, and how long it has waited.
//!
//! rsamsh sees a call where it enters a component. Only the outermost entry counts, since the others are that one's own
//! work. The thread counts as waiting from a poll that finds nothing to the next poll, or to the end of the wait.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU16;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use shm::cycles;

use crate::tally::{Row, Tally, is_on};

/// Two readings of the clock take as long as a short call. So while a function's calls are short, only one in so many is
/// timed from its start, and stands for all. The others are timed from their first poll or long transfer, if they have one.
/// The number is prime, so that it seldom falls in step with a program's loop.
const SAMPLED_EVERY: u64 = 61;
/// How many calls are all timed: a function's first ones, and those after one that was not short.
const UNSAMPLED_CALLS: u64 = 1024;
/// A call is short if it ends or polls within this many [`cycles`], which are some 5 µs on x86-64, and moves less than
/// [`LONG_BYTES`].
const SHORT_CYCLES: u64 = 16 << 10;
const LONG_BYTES: u64 = 32 << 10;

/// Which part of an MPI call an entry is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// It starts a receive. A call such as `MPI_Sendrecv` goes on with the next two, in this order.
    Receive,
    /// It sends.
    Send,
    /// It is the whole call, or the wait at its end.
    Last,
    /// It is the whole of a call that only tests.
    Test,
    /// It makes a persistent request, whose transfers count only when that is [started](replay).
    Persist,
    /// It is one of Open MPI's own steps, of which a call may take any number.
    Step,
}

/// An entry into a component.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The row of the MPI function that has led to it.
    pub row: u16,
    /// Which part of that call it is.
    pub kind: Kind,
}

/// What a call moves. A peer is a rank of this job, or `None` for a process of another.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// A message.
    Message {
        /// Its receiver.
        to: Option<u32>,
        /// Its length.
        bytes: u64,
        /// rsamsh's PML does not carry it.
        is_left: bool,
    },
    /// The length of the buffer that a send or a receive is about to use.
    Buffer(u64),
    /// The same for a receive request, whose [`Account`] gets the length of the message.
    Receive(u64),
    /// The length of a blocking receive's message.
    Received(u64),
    /// A one-sided call, or a rank's whole part in a collective, with the bytes that it sends and those that it gets.
    Data([u64; 2]),
    /// How much of that goes to one peer, and how much is fetched from there.
    Share(Option<u32>, [u64; 2]),
}

/// The row to which a receive request adds the length of its message, once that is known.
#[derive(Clone, Copy)]
pub struct Account(Option<NonZeroU16>);

/// What a wrapper needs to make a test by itself that repeats the last one and is no sample, since programs make millions of
/// those. It is `struct rsamsh_repeats` in C.
#[repr(C)]
pub struct Repeats {
    /// How many entries the thread is in.
    depth: Cell<u32>,
    /// How many repeats may come before the next sample.
    left: Cell<u32>,
    /// When the timing of the call began, or 0 if it has not.
    began: Cell<u64>,
    /// The return address of the test.
    caller: Cell<usize>,
    /// The count of its function.
    count: Cell<Option<&'static AtomicU64>>,
}

struct Current {
    shared: Repeats,
    /// The outermost entry, or between calls the last one.
    entry: Cell<Entry>,
    /// How many calls the time since `began` stands for, or 0 once the call has polled or turned out long.
    weight: Cell<u64>,
    /// When the last poll began, if it has found nothing, and else 0.
    idle_since: Cell<u64>,
    waited: Cell<u64>,
    has_worked: Cell<bool>,
    /// A receive has been noted, and no request has taken it over.
    has_receive: Cell<bool>,
}

thread_local! {
    static CURRENT: Current = const {
        Current {
            shared: Repeats { depth: Cell::new(0), left: Cell::new(0), began: Cell::new(0), caller: Cell::new(0), count: Cell::new(None) },
            entry: Cell::new(Entry { row: 0, kind: Kind::Last }),
            weight: Cell::new(0),
            idle_since: Cell::new(0),
            waited: Cell::new(0),
            has_worked: Cell::new(false),
            has_receive: Cell::new(false),
        }
    };
    /// The transfers of the persistent request that is being made.
    static CAPTURED: RefCell<Vec<Transfer>> = const { RefCell::new(Vec::new()) };
}

impl Current {
    #[inline(always)]
    fn row(&self) -> &'static Row {
        &Tally::get().rows[usize::from(self.entry.get().row)]
    }

    #[inline(always)]
    fn stop_waiting(&self, now: impl FnOnce() -> u64) {
        let since = self.idle_since.replace(0);
        if since != 0 {
            self.waited.set(self.waited.get() + now().saturating_sub(since));
        }
    }

    /// The time since `began` of all the calls that it stands for. A sample that is not short ends the sampling, and stands
    /// only for itself, since an interrupt may have caused it.
    #[inline(always)]
    fn time_until(&self, now: u64) -> u64 {
        let (time, weight) = (now.saturating_sub(self.shared.began.get()), self.weight.get());
        if weight > 0 && time > SHORT_CYCLES {
            self.row().last_long.store(self.row().count.load(Relaxed), Relaxed);
            return time;
        }
        time * weight.max(1)
    }

    /// Has the rest of the call timed, whether or not it is a sample, and returns the time.
    #[inline(never)]
    fn time_exactly(&self) -> u64 {
        let now = cycles();
        if self.weight.get() > 0 {
            if self.shared.began.get() != 0 {
                Tally::get().add(&self.row().time, self.time_until(now));
            }
            self.shared.began.set(now);
            self.weight.set(0);
        }
        now
    }

    #[inline(always)]
    fn note(&self, transfer: Transfer) {
        let (tally, row) = (Tally::get(), self.row());
        let expect = |bytes| _ = (bytes >= LONG_BYTES).then(|| self.time_exactly());
        let add_data = |[sent, received]: [u64; 2]| {
            expect(sent | received);
            tally.add(&row.sent, sent);
            tally.add(&row.received, received);
            tally.add_size(row, if sent > 0 { sent } else { received });
        };
        let add_share = |peer, [sent, fetched]: [u64; 2]| {
            let column = tally.column(peer);
            tally.add(&column.transfers, 1);
            tally.add(&column.sent, sent);
            tally.add(&column.fetched, fetched);
        };
        match transfer {
            Transfer::Message { to, bytes, is_left } => {
                add_data([bytes, 0]);
                add_share(to, [bytes, 0]);
                tally.add(&tally.column(to).left, is_left.into());
            }
            Transfer::Buffer(bytes) => expect(bytes),
            Transfer::Receive(room) => {
                self.has_receive.set(true);
                expect(room);
            }
            Transfer::Received(bytes) => tally.add(&row.received, bytes),
            Transfer::Data(bytes) => add_data(bytes),
            Transfer::Share(peer, bytes) => add_share(peer, bytes),
        }
    }
}

/// Whether the call with this `count` of the function in `row` comes after enough short ones.
#[inline(always)]
fn is_sampled(row: &Row, count: u64) -> bool {
    count > row.last_long.load(Relaxed) + UNSAMPLED_CALLS
}

/// Begins an entry, which [`leave`] must end. It calls `identify` only for the outermost.
#[inline(always)]
pub fn enter(identify: impl FnOnce() -> Entry) {
    CURRENT.with(|current| {
        if current.shared.depth.replace(current.shared.depth.get() + 1) > 0 {
            return;
        }
        let entry = identify();
        let (before, row) = (current.entry.replace(entry), current.row());
        let goes_on = before.row == entry.row && before.kind < entry.kind;
        if !goes_on && entry.kind != Kind::Step {
            Tally::get().add(&row.count, 1);
        }
        let count = row.count.load(Relaxed);
        let is_sampled = entry.kind != Kind::Step && is_sampled(row, count);
        current.shared.left.set(0);
        current.weight.set(if is_sampled { SAMPLED_EVERY } else { 1 });
        current.has_worked.set(false);
        current.has_receive.set(false);
        current.shared.began.set(if !is_sampled || count % SAMPLED_EVERY == 0 {
            cycles()
        } else {
            0
        });
    });
}

/// Ends an entry. `is_vain` says that it has tested and found nothing, so that all its time was waiting.
#[inline(always)]
pub fn leave(is_vain: bool) {
    CURRENT.with(|current| {
        if current.shared.depth.replace(current.shared.depth.get() - 1) > 1
            || current.shared.began.get() == 0
        {
            return;
        }
        let (tally, row, now) = (Tally::get(), current.row(), cycles());
        current.stop_waiting(|| now);
        let (time, waited) = (current.time_until(now), current.waited.replace(0));
        tally.add(&row.time, time);
        tally.add(&row.waiting, if is_vain && !current.has_worked.get() { time } else { waited });
    });
}

/// Call this once a test from `caller` has been left. It lets the wrapper repeat that test, by the result, which lasts as long
/// as the thread. A repeat is as if [`enter`] had been called, and needs [`leave`] only if its timing has begun.
#[inline(always)]
pub fn allow_repeats(caller: usize) -> *const Repeats {
    CURRENT.with(|current| {
        let (shared, row) = (&current.shared, current.row());
        if shared.depth.get() == 0 && current.entry.get().kind == Kind::Test {
            let count = row.count.load(Relaxed);
            let may_repeat = is_sampled(row, count) && !Tally::get().has_threads.load(Relaxed);
            shared
                .left
                .set(if may_repeat { SAMPLED_EVERY - 1 - count % SAMPLED_EVERY } else { 0 } as u32);
            shared.began.set(0);
            shared.caller.set(caller);
            shared.count.set(Some(&row.count));
            current.weight.set(SAMPLED_EVERY);
            current.has_worked.set(false);
        }
        std::ptr::from_ref(shared)
    })
}

/// Adds `transfer` to the outermost entry, if the thread is in no other.
#[inline(always)]
pub fn note(transfer: Transfer) {
    #[cold]
    fn capture(transfer: Transfer) {
        CAPTURED.with_borrow_mut(|all| all.push(transfer));
    }
    CURRENT.with(
        #[inline(always)]
        |current| match current.entry.get().kind {
            _ if current.shared.depth.get() != 1 => {}
            Kind::Persist => capture(transfer),
            _ => current.note(transfer),
        },
    );
}

/// Takes what has been noted in an entry of [`Kind::Persist`].
pub fn captured() -> Vec<Transfer> {
    CAPTURED.take()
}

/// Notes the `transfers` of a persistent request that is about to start.
pub fn replay(transfers: &[Transfer]) {
    transfers.iter().copied().for_each(note);
}

impl Account {
    /// Takes over the [`Transfer::Receive`] that the thread has just noted, if there is one.
    #[inline(always)]
    pub fn take() -> Self {
        #[inline(never)]
        fn take() -> Option<NonZeroU16> {
            CURRENT.with(|current| {
                (current.shared.depth.get() == 1 && current.has_receive.take()).then_some(())?;
                NonZeroU16::new(current.entry.get().row + 1)
            })
        }
        Self(if is_on() { take() } else { None })
    }

    /// Whether there was no receive to take over.
    pub fn is_empty(self) -> bool {
        self.0.is_none()
    }

    /// Counts the message that the request has received.
    #[inline(always)]
    pub fn add(self, bytes: usize) {
        #[inline(never)]
        fn add(row: NonZeroU16, bytes: usize) {
            let tally = Tally::get();
            tally.add(&tally.rows[usize::from(row.get() - 1)].received, bytes as u64);
        }
        if let Some(row) = self.0 {
            add(row, bytes);
        }
    }
}

/// Call this before each poll. The call is timed from here on, since the poll may be long.
#[inline(always)]
pub fn note_poll() {
    #[inline(never)]
    fn note(current: &Current) {
        let now = current.time_exactly();
        current.stop_waiting(|| now);
        current.idle_since.set(now);
    }
    if is_on() {
        CURRENT.with(|current| _ = (current.shared.depth.get() > 0).then(|| note(current)));
    }
}

/// Call this after a poll that has found something.
#[inline(always)]
pub fn note_work() {
    #[inline(never)]
    fn note() {
        CURRENT.with(|current| {
            current.idle_since.set(0);
            current.has_worked.set(true);
        });
    }
    if is_on() {
        note();
    }
}

/// Call this when a wait has ended, and the call goes on with work of its own.
#[inline(always)]
pub fn stop_waiting() {
    #[inline(never)]
    fn stop() {
        CURRENT.with(|current| current.stop_waiting(cycles));
    }
    if is_on() {
        stop();
    }
}
