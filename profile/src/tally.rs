//! The sums of this process, to which any of its threads adds.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use shm::{cycles, lock};

use crate::format::{Call, Left, Pair, Rank, Size};

/// A length of 0 has a class of its own, and each power of two has one.
const SIZE_CLASSES: usize = u64::BITS as usize + 1;

static IS_ON: AtomicBool = AtomicBool::new(false);
static TALLY: OnceLock<Tally> = OnceLock::new();

/// The sums for one MPI function. Times are in [`cycles`].
#[derive(Default)]
pub(crate) struct Row {
    pub count: AtomicU64,
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub time: AtomicU64,
    pub waiting: AtomicU64,
    /// What `count` was at the last call that was found not to be short.
    pub last_long: AtomicU64,
    sizes: OnceLock<Box<[AtomicU64; SIZE_CLASSES]>>,
}

/// The sums for one peer.
#[derive(Default)]
pub(crate) struct Column {
    pub transfers: AtomicU64,
    pub sent: AtomicU64,
    pub fetched: AtomicU64,
    /// The messages that rsamsh's PML did not carry.
    pub left: AtomicU64,
}

/// All sums of this process. If MPI starts again, they go on.
pub struct Tally {
    pub(crate) rows: Box<[Row]>,
    /// One for each rank of the job, and a last one for all processes of other jobs.
    columns: Box<[Column]>,
    left: Mutex<BTreeMap<[&'static str; 2], u64>>,
    pub(crate) has_threads: &'static AtomicBool,
    /// The time and the [`cycles`] at the start.
    began: Mutex<(Instant, u64)>,
}

/// Whether the process is being profiled. Everything else in this crate may be skipped while it is not.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Turns the profile on, with a row for each of `functions`, in a job of `ranks`. `has_threads` says whether several
/// threads may be in MPI at once.
pub fn start(functions: usize, ranks: u32, has_threads: &'static AtomicBool) {
    TALLY.get_or_init(|| Tally {
        rows: (0..functions).map(|_| Row::default()).collect(),
        columns: (0..=ranks).map(|_| Column::default()).collect(),
        left: Mutex::default(),
        has_threads,
        began: Mutex::new((Instant::now(), cycles())),
    });
    IS_ON.store(true, Relaxed);
}

/// Counts the process's time from now on, unless it has already made a call.
pub fn restart_clock() {
    if Tally::get().rows.iter().all(|row| read(&row.count) == 0) {
        *lock(&Tally::get().began) = (Instant::now(), cycles());
    }
}

/// Turns the profile off, and returns its sums if it was on.
pub fn stop() -> Option<&'static Tally> {
    IS_ON.swap(false, Relaxed).then(|| TALLY.get())?
}

/// Counts one of `what` that Open MPI's own components do. See [`Left`] for the wording.
#[inline(always)]
pub fn note_left(what: &'static str, why: impl FnOnce() -> &'static str) {
    if is_on() {
        *lock(&Tally::get().left).entry([what, why()]).or_default() += 1;
    }
}

impl Tally {
    #[inline(always)]
    pub(crate) fn get() -> &'static Self {
        TALLY.get().expect("a call was profiled before the profile had started")
    }

    /// Uses an atomic instruction only with threads, since that would take longer than all the rest.
    #[inline(always)]
    pub(crate) fn add(&self, word: &AtomicU64, amount: u64) {
        if self.has_threads.load(Relaxed) {
            word.fetch_add(amount, Relaxed);
        } else {
            word.store(word.load(Relaxed).wrapping_add(amount), Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn add_size(&self, row: &Row, bytes: u64) {
        let sizes = row.sizes.get_or_init(|| Box::new([const { AtomicU64::new(0) }; _]));
        let class = bytes.checked_sub(1).map_or(0, |less| 1 + u64::BITS - less.leading_zeros());
        self.add(&sizes[(class as usize).min(SIZE_CLASSES - 1)], 1);
    }

    /// The sums for `rank`, or with `None` for the processes of other jobs.
    #[inline(always)]
    pub(crate) fn column(&self, rank: Option<u32>) -> &Column {
        let last = self.columns.len() - 1;
        &self.columns[rank.map_or(last, |rank| last.min(rank as usize))]
    }

    /// The figures of this process, which is `rank`, but for its counters. `name_of` gives the function of a row, and
    /// `why_left` the reason why messages to a peer are left to Open MPI.
    pub fn to_rank<'a>(
        &self,
        rank: u32,
        name_of: impl Fn(usize) -> &'a str,
        why_left: impl Fn(Option<u32>) -> Option<&'static str>,
    ) -> Rank {
        let began = *lock(&self.began);
        let seconds = began.0.elapsed().as_secs_f64();
        let per_cycle = seconds / cycles().wrapping_sub(began.1).max(1) as f64;
        let call = |(at, row): (usize, &Row)| {
            let [count, bytes_sent, bytes_received, time, waiting] =
                [&row.count, &row.sent, &row.received, &row.time, &row.waiting].map(read);
            let counts = row.sizes.get().into_iter().flat_map(|sizes| sizes.iter().map(read));
            let bounds = [0].into_iter().chain((0..u64::BITS).map(|bit| 1 << bit));
            let sizes = bounds.zip(counts).map(|(up_to, count)| Size { up_to, count });
            (count > 0 || time > 0).then(|| Call {
                name: name_of(at).to_owned(),
                count: (count > 0).then_some(count),
                bytes_sent,
                bytes_received,
                seconds: time as f64 * per_cycle,
                waiting_seconds: waiting.min(time) as f64 * per_cycle,
                sizes: sizes.filter(|size| size.count > 0).collect(),
            })
        };
        let ranks = 0..self.columns.len() as u32 - 1;
        let pair = |rank| {
            let Column { transfers, sent, fetched, .. } = self.column(Some(rank));
            let [transfers, bytes_sent, bytes_fetched] = [transfers, sent, fetched].map(read);
            (transfers > 0).then_some(Pair { rank, transfers, bytes_sent, bytes_fetched })
        };
        let mut left = lock(&self.left).clone();
        for peer in ranks.clone().map(Some).chain([None]) {
            let count = read(&self.column(peer).left);
            if let Some(why) = (count > 0).then(|| why_left(peer)).flatten() {
                *left.entry(["messages", why]).or_default() += count;
            }
        }
        let left = left.into_iter().map(|(words, count)| {
            let [what, why] = words.map(String::from);
            Left { what, why, count: Some(count) }
        });
        Rank {
            rank,
            seconds,
            calls: self.rows.iter().enumerate().filter_map(call).collect(),
            pairs: ranks.filter_map(pair).collect(),
            left: left.collect(),
            counters: BTreeMap::new(),
        }
    }
}

fn read(word: &AtomicU64) -> u64 {
    word.load(Relaxed)
}
