//! Loom runs the ring, the doorbell and the claim counter in every interleaving of small scenarios.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use super::Memory;
use super::claims::{Claims, Share};
use super::doorbell::{self, Doorbell, Watch, Watcher};
use super::ring::{Consumer, Producer, SLOT};
use super::write_only::WriteOnly;
use crate::id::Lane;

pub const LANE: Lane = Lane::new(1);

/// Memory under loom's control. Its futex never times out, so a lost wake-up is a deadlock.
#[derive(Clone)]
pub struct Model {
    words: Arc<Vec<AtomicU64>>,
    futex: Arc<(Mutex<()>, Condvar)>,
    /// Stands for the time that a reader lets pass before it relies on a watch having ended.
    stores_drain: bool,
}

impl Model {
    pub fn new(bytes: usize) -> Self {
        let words = Arc::new((0..bytes / 8).map(|_| AtomicU64::new(0)).collect());
        Self { words, futex: Arc::default(), stores_drain: true }
    }
}

impl Memory for Model {
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.words[at / 8].load(order)
    }

    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.words[at / 8].store(value, order);
    }

    fn swap(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.words[at / 8].swap(value, order)
    }

    fn fetch_add(&self, at: usize, value: u64, order: Ordering) -> u64 {
        self.words[at / 8].fetch_add(value, order)
    }

    fn fetch_or(&self, at: usize, bits: u64, order: Ordering) {
        self.words[at / 8].fetch_or(bits, order);
    }

    fn compare_exchange(&self, at: usize, old: u64, new: u64) -> Result<u64, u64> {
        self.words[at / 8].compare_exchange(old, new, Relaxed, Relaxed)
    }

    fn fence(&self) {
        fence(SeqCst);
    }

    fn light_fence(&self) {
        if self.stores_drain {
            fence(SeqCst);
        }
    }

    fn drain_stores(&self) {
        unreachable!("this memory is coherent");
    }

    fn wait(&self, at: usize, _: Duration) {
        let guard = self.futex.0.lock().unwrap();
        if self.load(at, Relaxed) == 1 {
            drop(self.futex.1.wait(guard));
        }
    }

    fn wake(&self, _: usize) {
        let _guard = self.futex.0.lock().unwrap();
        self.futex.1.notify_all();
    }
}

/// Plain memory, on which loom reports any access that is not ordered after the last write.
#[derive(Clone)]
pub struct Plain(Arc<Vec<UnsafeCell<u64>>>);

#[allow(unsafe_code, clippy::arc_with_non_send_sync)]
impl Plain {
    pub fn new(cells: usize) -> Self {
        Self(Arc::new((0..cells).map(|_| UnsafeCell::new(0)).collect()))
    }

    pub fn set(&self, at: usize, value: u64) {
        // SAFETY: loom runs one thread at a time, and panics first if the access races.
        self.0[at].with_mut(|cell| unsafe { *cell = value });
    }

    pub fn get(&self, at: usize) -> u64 {
        // SAFETY: as above.
        self.0[at].with(|cell| unsafe { *cell })
    }
}

pub fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}

fn ring(slots: usize) -> (Producer<Model>, Consumer<Model>) {
    let (memory, credit) = (Model::new(slots * SLOT), Model::new(8));
    (
        Producer::new(WriteOnly::new(memory.clone(), false), slots, credit.clone()),
        Consumer::new(memory, slots, WriteOnly::new(credit, false)),
    )
}

pub fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => thread::yield_now(),
        }
    }
}

#[test]
fn a_ring_hands_payloads_over_in_order_across_a_wrap() {
    explore(|| {
        let ((mut producer, consumer), payloads) = (ring(2), Plain::new(2));
        let written = payloads.clone();
        let writer = thread::spawn(move || {
            for number in 1..=4 {
                written.set(spin(|| producer.reserve()) / SLOT, 10 * number);
                producer.commit(number);
            }
        });
        for number in 1..=4 {
            let entry = spin(|| consumer.peek());
            assert_eq!((entry.label, payloads.get(entry.payload / SLOT)), (number, 10 * number));
            consumer.consume();
        }
        writer.join().unwrap();
        assert!(consumer.peek().is_none());
    });
}

#[test]
fn a_bulk_buffer_is_rewritten_only_after_its_reader_has_let_go() {
    explore(|| {
        let ((mut producer, consumer), buffer) = (ring(4), Plain::new(1));
        let written = buffer.clone();
        let writer = thread::spawn(move || {
            for number in 0..2 {
                spin(|| (producer.released() == number).then_some(()));
                written.set(0, number);
                producer.reserve().unwrap();
                producer.commit(0);
            }
        });
        for number in 0..2 {
            spin(|| consumer.peek());
            assert_eq!(buffer.get(0), number);
            consumer.consume();
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_sleeper_hears_every_writer_and_sees_what_it_wrote() {
    explore(|| {
        let (doorbell, letters) = (Doorbell(Model::new(doorbell::SIZE)), Plain::new(2));
        let writers = [0, 1].map(|writer| {
            let (doorbell, letters) = (doorbell.clone(), letters.clone());
            thread::spawn(move || {
                letters.set(writer, 7);
                doorbell.notify(LANE, 1 << writer);
            })
        });
        let mut heard = 0;
        while heard != 0b11 {
            doorbell.sleep(Duration::MAX);
            heard |= doorbell.take(LANE);
            (0..2).filter(|at| heard >> at & 1 == 1).for_each(|at| assert_eq!(letters.get(at), 7));
        }
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    });
}

fn end_a_watch_during_a_send(stores_drain: bool) {
    explore(move || {
        let (mut producer, consumer) = ring(2);
        let (doorbell, word) = (Doorbell(Model::new(doorbell::SIZE)), Model::new(8));
        let (watch, bell) = (Watcher(WriteOnly::new(word.clone(), false)), doorbell.clone());
        watch.begin();
        let writer = thread::spawn(move || {
            producer.reserve().unwrap();
            producer.commit(0);
            if Watch(Model { stores_drain, ..word }).must_notify() {
                bell.notify(LANE, 1);
            }
        });
        watch.end();
        let was_seen = consumer.peek().is_some();
        writer.join().unwrap();
        assert!(was_seen || doorbell.take(LANE) == 1, "unannounced");
    });
}

#[test]
fn a_record_sent_as_a_watch_ends_is_seen_or_announced() {
    end_a_watch_during_a_send(true);
}

/// This is why a receiver also visits rings unasked.
#[test]
#[should_panic = "unannounced"]
fn a_store_that_lingers_past_the_end_of_a_watch_goes_unannounced() {
    end_a_watch_during_a_send(false);
}

/// The origin finishes two transfers, alone if need be, and reuses each one's memory as soon as all
/// its bytes are accounted for. A touch by the partner after that would race with the reuse.
#[test]
fn a_late_partner_never_touches_a_transfer_that_has_ended() {
    const STARTS: [usize; 2] = [0, 2];
    fn copy_what_is_left(
        claims: &Claims<Model>,
        side: fn(u64, usize) -> Share,
        start: usize,
        bytes: &Plain,
    ) -> u64 {
        let mut share = side(start as u64, 2);
        let cells =
            std::iter::from_fn(|| claims.claim(&mut share, 1)).flatten().map(|at| start + at);
        cells.map(|at| bytes.set(at, bytes.get(at) + 1)).count() as u64
    }
    explore(|| {
        let (counter, bytes, (mut replies, answers)) = (Model::new(8), Plain::new(4), ring(2));
        let (claims, theirs) = (Claims(counter.clone()), bytes.clone());
        let partner = thread::spawn(move || {
            for start in STARTS {
                let copied = copy_what_is_left(&claims, Share::of_target, start, &theirs);
                if copied > 0 {
                    replies.reserve().unwrap();
                    replies.commit(copied);
                }
            }
        });
        for start in STARTS {
            let mut settled =
                copy_what_is_left(&Claims(counter.clone()), Share::of_origin, start, &bytes);
            if settled < 2 {
                settled += spin(|| answers.peek()).label;
                answers.consume();
            }
            assert_eq!(settled, 2);
            for at in start..start + 2 {
                assert_eq!(bytes.get(at), 1, "each byte is copied once");
                bytes.set(at, 99);
            }
        }
        partner.join().unwrap();
        assert!((0..4).all(|at| bytes.get(at) == 99));
    });
}
