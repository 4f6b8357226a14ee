//! Loom runs the locks in every interleaving of small scenarios.

#[allow(dead_code, reason = "some of it is for programs without threads")]
#[path = "../src/lock.rs"]
mod lock;

use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use lock::{OptionalLock, ReentrantLock, Threading};

mod primitives {
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub use loom::thread::yield_now;

    pub fn thread_number() -> usize {
        loom::thread_local!(static OWN: Box<u8> = Box::new(0));
        OWN.with(|own| std::ptr::from_ref(&**own).addr())
    }
}

/// Runs `work` in two threads, and returns the sum of their results. Loom reports any access to the cell that
/// is not ordered after the last.
fn in_two_threads<G: Send + Sync + 'static>(lock: &Arc<G>, work: fn(&G) -> usize) -> usize {
    let theirs = Arc::clone(lock);
    let other = thread::spawn(move || work(&theirs));
    work(lock) + other.join().unwrap()
}

fn raise(cell: &Cell<usize>) -> usize {
    cell.set(cell.get() + 1);
    1
}

#[test]
fn a_lock_admits_one_at_a_time_and_is_shut_to_its_holder() {
    loom::model(|| {
        let lock = Arc::new(OptionalLock::new(Threading::multiple(), Cell::new(0)));
        let raised = in_two_threads(&lock, |lock| {
            let tried = lock.try_lock().map_or(0, |pass| raise(&pass));
            let pass = lock.lock();
            assert!(lock.try_lock().is_none());
            tried + raise(&pass)
        });
        assert!(raised >= 3 && lock.lock().get() == raised);
    });
}

#[test]
fn a_lock_is_open_to_others_while_it_is_being_prepared() {
    loom::model(|| {
        let lock = Arc::new(OptionalLock::new(Threading::multiple(), Cell::new(0)));
        let theirs = Arc::clone(&lock);
        // If the lock stayed held, the other thread would never end.
        let wait_for_another = || _ = thread::spawn(move || raise(&theirs.lock())).join();
        assert_eq!(lock.lock_prepared(|cell| cell.get() > 0, wait_for_another).get(), 1);
        drop(lock.lock_prepared(|cell| cell.get() > 0, || panic!("it is ready")));
    });
}

#[test]
fn a_reentrant_lock_admits_its_holder_and_nobody_else() {
    loom::model(|| {
        let lock = Arc::new(ReentrantLock::new(Threading::multiple(), Cell::new(0)));
        let raised = in_two_threads(&lock, |lock| {
            // The outer call goes on after the inner one has left.
            lock.try_with(|cell| lock.try_with(raise).unwrap() + raise(cell)).unwrap_or(0)
        });
        assert!(raised >= 2 && lock.try_with(Cell::get) == Some(raised));
    });
}
