//! Loom runs the locks and the event count, with waiters that sleep until they are woken.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread;

use super::Memory;
use super::doorbell::{self, Doorbell};
use super::event_count::EventCount;
use super::locks::{LockMode, SpinLock, TicketLock};
use super::models::{LANE, Model, Plain, explore};

fn bells<const N: usize>() -> [Doorbell<Model>; N] {
    [(); N].map(|()| Doorbell(Model::new(doorbell::SIZE)))
}

fn wait(count: &EventCount<'_, Model>, bell: &Doorbell<Model>, is_done: impl Fn() -> bool) {
    if !is_done() {
        count.enlisted(|| {
            while !is_done() {
                bell.sleep(Duration::MAX);
                bell.take(LANE);
            }
        });
    }
}

/// Runs `rank` for 0 and 1 at once.
fn both(rank: impl Fn(usize) + Clone + 'static) {
    let other = rank.clone();
    let other = thread::spawn(move || other(1));
    rank(0);
    other.join().unwrap();
}

/// The tries are few, since loom may let a loser read its own failed swap for ever.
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
fn a_ticket_lock_excludes_rightly_and_wakes_its_waiters_even_as_its_counts_carry() {
    use LockMode::*;
    for modes in [[Exclusive, Exclusive], [Exclusive, Shared], [Shared, Exclusive]] {
        explore(move || {
            let (memory, cell, bells) = (Model::new(16), Plain::new(1), bells::<2>());
            memory.store(0, (1 << 48) - 1, Relaxed);
            assert!(!TicketLock(&memory, 0).releases().advance((1 << 48) - 1));
            both(move |rank| {
                let lock = TicketLock(&memory, 0);
                for mode in &[modes[rank], Shared][..2 - rank] {
                    let ticket = lock.request(*mode);
                    wait(&lock.releases(), &bells[rank], || lock.admits(ticket));
                    let seen = cell.get(0);
                    (*mode == Exclusive).then(|| cell.set(0, seen + 1));
                    lock.release(*mode).then(|| bells[1 - rank].notify(LANE, 1));
                }
            });
        });
    }
}

#[test]
fn readers_share_a_ticket_lock_but_do_not_pass_a_writer() {
    explore(|| {
        let memory = Model::new(16);
        let lock = TicketLock(&memory, 0);
        let modes = [LockMode::Shared, LockMode::Shared, LockMode::Exclusive, LockMode::Shared];
        let tickets = modes.map(|mode| lock.request(mode));
        assert_eq!(tickets.map(|ticket| lock.admits(ticket)), [true, true, false, false]);
        for (released, next) in [(0, [false, false]), (1, [true, false]), (2, [false, true])] {
            assert!(!lock.release(modes[released]));
            assert_eq!([2, 3].map(|at| lock.admits(tickets[at])), next);
        }
    });
}

/// As in a fence, or in post and complete: each rank advances the other's count, and waits for its own.
#[test]
fn an_epoch_ends_only_after_its_writes_and_no_sleeper_is_missed() {
    explore(|| {
        let (memory, cells, bells) = (Model::new(16), Plain::new(4), bells::<2>());
        both(move |rank| {
            let [own, other] = [rank, 1 - rank].map(|owner| EventCount(&memory, 8 * owner));
            for epoch in 0..2 {
                cells.set(2 * epoch + rank, 7);
                other.advance(1).then(|| bells[1 - rank].notify(LANE, 1));
                wait(&own, &bells[rank], || own.get() > epoch as u64);
                assert_eq!(cells.get(2 * epoch + 1 - rank), 7);
            }
        });
    });
}

#[test]
fn a_waiter_may_reuse_a_count_as_soon_as_it_has_seen_it() {
    explore(|| {
        let (memory, [bell]) = (Model::new(8), bells());
        let word = memory.clone();
        both(move |rank| {
            let count = EventCount(&memory, 0);
            if rank == 1 {
                count.advance(1).then(|| bell.notify(LANE, 1));
            } else {
                wait(&count, &bell, || count.get() == 1);
                memory.store(0, 12345, Relaxed);
            }
        });
        assert_eq!(word.load(0, Relaxed), 12345);
    });
}
