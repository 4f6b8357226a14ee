//! Loom tests of the locks and of [`Waiters`]. Their waiters sleep with no timeout, so a lost wake-up is a deadlock.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use super::doorbell::{self, Doorbell};
use super::model::{Model, Plain, both, explore};
use super::models::LANE;
use super::rw_lock::{Holder, LockMode, RwLock};
use super::spin_lock::SpinLock;
use super::waiters::{Seat, Waiters};
use crate::memory::Memory;

/// Two ranks that wait for the same words. The second rank's seat lies beyond the first word of the [`Waiters`], so
/// that both ways of enlisting are explored.
#[derive(Clone)]
struct Pair {
    waiters: Waiters<Model>,
    bells: [Doorbell<Model>; 2],
}

impl Pair {
    const SEATS: [Seat; 2] = [Seat::of(0), Seat::of(60)];

    fn new() -> Self {
        let bells = [(); 2].map(|()| Doorbell(Model::new(doorbell::SIZE)));
        Self { waiters: Waiters(Model::new(16)), bells }
    }

    fn wait<T>(&self, rank: usize, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            if self.waiters.enlist(Self::SEATS[rank]) {
                self.bells[rank].sleep(Duration::MAX);
                self.bells[rank].take(LANE);
            }
        }
    }

    fn wake(&self) {
        if self.waiters.has_any() {
            let seats = self.waiters.take();
            for rank in (0..2).filter(|rank| seats.contains(Self::SEATS[*rank])) {
                self.bells[rank].notify(LANE, 1);
            }
        }
    }
}

/// Each thread tries at most twice, since in an unbounded loop loom may let the loser read its own failed swap for
/// ever.
#[test]
fn a_spin_lock_orders_its_holders() {
    explore(|| {
        let (memory, cell) = (Model::new(8), Plain::new(1));
        let (sum, holders) = (cell.clone(), Rc::new(Cell::new(0)));
        let times_held = holders.clone();
        both(move |_| {
            let lock = SpinLock(&memory, 0);
            if lock.try_lock() || (!lock.is_locked() && lock.try_lock()) {
                cell.set(0, cell.get(0) + 1);
                holders.set(holders.get() + 1);
                lock.unlock();
            }
        });
        assert!(sum.get(0) > 0 && sum.get(0) == times_held.get());
    });
}

#[test]
fn a_writer_excludes_all_others_and_no_waiter_for_the_lock_is_missed() {
    use LockMode::*;
    for modes in [[Exclusive, Exclusive], [Exclusive, Shared], [Shared, Exclusive]] {
        explore(move || {
            let (memory, cell, pair) = (Model::new(24), Plain::new(1), Pair::new());
            both(move |rank| {
                let lock = RwLock(&memory, 0);
                let holder = lock.request(modes[rank]).unwrap_or_else(|mut request| {
                    pair.wait(rank, || lock.retry(&mut request, |_| false))
                });
                let seen = cell.get(0);
                (holder == Holder::Writer).then(|| cell.set(0, seen + 1));
                lock.release(holder);
                pair.wake();
            });
        });
    }
}

#[test]
fn readers_pass_a_waiting_writer_only_as_guests_or_with_growing_patience() {
    explore(|| {
        let memory = Model::new(24);
        let lock = RwLock(&memory, 0);
        let read = || lock.request(LockMode::Shared);
        let mut regular = read().unwrap();
        let mut writer = lock.request(LockMode::Exclusive).unwrap_err();
        for periods in 1..=3 {
            assert_eq!(lock.retry(&mut writer, |_| true), None);
            assert_eq!(read().unwrap(), Holder::Guest);
            lock.release(regular);
            let mut patient = read().unwrap_err();
            assert_eq!(lock.retry(&mut patient, |asked| asked < periods), None);
            regular = lock.retry(&mut patient, |asked| asked == periods).unwrap();
            lock.release(Holder::Guest);
        }
        lock.release(regular);
        let mut late = read().unwrap_err();
        assert_eq!(lock.retry(&mut late, |_| true), None);
        assert_eq!(lock.retry(&mut writer, |_| false), Some(Holder::Writer));

        // The reader `late` was already waiting, so the writer's release must admit it before the next writer.
        let mut next = lock.request(LockMode::Exclusive).unwrap_err();
        assert_eq!(lock.retry(&mut next, |_| true), None);
        lock.release(Holder::Writer);
        assert_eq!(lock.retry(&mut next, |_| true), None);
        lock.release(lock.retry(&mut late, |_| false).unwrap());
        assert_eq!(lock.retry(&mut next, |_| false), Some(Holder::Writer));
    });
}

/// Models a window's fence, or post and complete: each rank raises the other's count, and waits for its own.
#[test]
fn an_epoch_ends_only_after_its_writes_and_no_sleeper_is_missed() {
    explore(|| {
        let (counts, cells, pair) = (Model::new(16), Plain::new(2), Pair::new());
        both(move |rank| {
            cells.set(rank, 7);
            counts.fetch_add(8 * (1 - rank), 1, Release);
            pair.wake();
            pair.wait(rank, || (counts.load(8 * rank, Acquire) == 1).then_some(()));
            assert_eq!(cells.get(1 - rank), 7);
        });
    });
}

#[test]
fn each_of_500_ranks_has_a_seat_of_its_own() {
    explore(|| {
        let waiters = Waiters(Model::new(64));
        for rank in [0, 56, 57, 121, 499] {
            assert_eq!([(); 2].map(|()| waiters.enlist(Seat::of(rank))), [false, true]);
            let seats = waiters.take();
            assert!((0..500).all(|other| seats.contains(Seat::of(other)) == (other == rank)));
            assert!(!waiters.has_any());
        }
    });
}
