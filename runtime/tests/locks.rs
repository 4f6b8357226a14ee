//! Loom runs the locks, and the hand-over between a rank and its deputy, in every interleaving of small scenarios.

#[path = "../src/bias.rs"]
mod bias;
#[allow(dead_code, reason = "some of it is for programs without threads")]
#[path = "../src/lock.rs"]
mod lock;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::Cell;
use loom::thread;

use lock::{OptionalLock, ReentrantLock, Threading};

mod primitives {
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::{AtomicBool, AtomicUsize};
    use loom::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};
    pub use loom::thread::yield_now;

    /// The bias returns at once, so that a short scenario has it come and go.
    pub const SHARED_LOCKINGS: u32 = 1;

    loom::lazy_static! {
        static ref BIAS: AtomicU32 = AtomicU32::new(0);
        static ref DEPUTY_NUMBER: AtomicUsize = AtomicUsize::new(0);
    }

    pub fn bias() -> &'static AtomicU32 {
        &BIAS
    }

    pub fn deputy_number() -> &'static AtomicUsize {
        &DEPUTY_NUMBER
    }

    /// A `membarrier` acts as if both sides had run a full fence.
    pub fn light_fence() {
        fence(SeqCst);
    }

    pub fn order_after_exchange() {
        fence(SeqCst);
    }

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

/// A lock of a program without threads, on a cell whose unordered accesses loom reports.
fn biased_lock() -> Arc<OptionalLock<Cell<usize>>> {
    static HAS_THREADS: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    // Loom counts making a static as a write, which must come before the deputy starts.
    assert!(bias::is_biased() && primitives::deputy_number().load(Relaxed) == 0);
    #[allow(unsafe_code)]
    // SAFETY: in each scenario only one thread and the deputy use the lock.
    Arc::new(OptionalLock::new(unsafe { Threading::while_set(&HAS_THREADS) }, Cell::new(0)))
}

/// Has a deputy make `visits`, in each of which it tries the lock once. The thread returns how often it got it.
fn deputy(
    lock: &Arc<OptionalLock<Cell<usize>>>,
    visits: usize,
    fence_rank: fn() -> bool,
) -> thread::JoinHandle<usize> {
    let lock = Arc::clone(lock);
    thread::spawn(move || {
        let mut raised = 0;
        for _ in 0..visits {
            bias::visit(fence_rank, || {
                assert!(bias::is_deputy());
                raised += lock.try_lock().map_or(0, |pass| raise(&pass));
            });
        }
        raised
    })
}

fn membarrier() -> bool {
    primitives::light_fence();
    true
}

fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(scenario);
}

#[test]
fn a_rank_and_its_deputy_hand_a_lock_over_while_the_bias_comes_and_goes() {
    explore(|| {
        let lock = biased_lock();
        let deputy = deputy(&lock, 2, membarrier);
        let own: usize = (0..3).map(|_| lock.try_lock().map_or(0, |pass| raise(&pass))).sum();
        assert!(!bias::is_deputy());
        let raised = own + deputy.join().unwrap();
        assert!(lock.lock().get() == raised && bias::is_biased());
    });
}

#[test]
fn a_rank_that_comes_back_waits_for_its_deputy_and_is_then_shut_out_by_itself() {
    explore(|| {
        let lock = biased_lock();
        let deputy = deputy(&lock, 1, membarrier);
        let pass = lock.lock();
        assert!(lock.try_lock().is_none());
        let own = raise(&pass);
        drop(pass);
        let raised = own + deputy.join().unwrap();
        assert_eq!(lock.lock().get(), raised);
    });
}

#[test]
fn a_deputy_whose_membarrier_is_refused_touches_nothing() {
    explore(|| {
        let lock = biased_lock();
        let deputy = deputy(&lock, 1, || false);
        raise(&lock.lock());
        assert_eq!((deputy.join().unwrap(), lock.lock().get()), (0, 1));
    });
}

/// This shows that the model can tell a wrong hand-over from a right one.
#[test]
#[should_panic = "Causality violation"]
fn without_the_bias_ending_a_deputy_would_meet_its_rank() {
    explore(|| {
        let lock = biased_lock();
        let theirs = Arc::clone(&lock);
        let intruder = thread::spawn(move || theirs.try_lock().map(|pass| raise(&pass)));
        lock.try_lock().map(|pass| raise(&pass));
        intruder.join().unwrap();
    });
}
