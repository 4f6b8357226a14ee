//! Tests of the ring and the watch between two SCIF nodes, over simulated write-combining memory, which loom cannot
//! model.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

use super::doorbell::{Watch, Watcher};
use super::ring::{Consumer, PAYLOAD, Producer, SLOT};
use super::write_only::WriteOnly;
use crate::memory::Memory;

type Cells = Rc<RefCell<Vec<u64>>>;

/// One processor's write-combining buffer. It releases stores at random and in any order, but never merely because time
/// passes, so a missing drain shows as a store that never arrives.
struct Combiner {
    held: Vec<(Cells, usize, u64)>,
    random: fastrand::Rng,
    /// The other node's reader, which runs after each store that arrives and so sees every intermediate state.
    observer: Rc<dyn Fn()>,
    /// Which drains to skip: `Some(1)` for the drain before each published word, and `Some(0)` for the drain after it.
    /// The tests use this to show that both are needed.
    ignored: Option<u32>,
    fences: u32,
}

impl Combiner {
    fn let_one_go(&mut self) {
        let (cells, at, value) = self.held.swap_remove(self.random.usize(..self.held.len()));
        cells.borrow_mut()[at / 8] = value;
        (self.observer)();
    }
}

/// Some words, either as their owner reads them, or, with a [`Combiner`], as the other node writes them across the bus.
#[derive(Clone)]
struct View(Cells, Option<Rc<RefCell<Combiner>>>);

impl View {
    fn new(bytes: usize) -> Self {
        Self(Rc::new(RefCell::new(vec![0; bytes / 8])), None)
    }

    fn through(&self, combiner: &Rc<RefCell<Combiner>>) -> Self {
        Self(Rc::clone(&self.0), Some(Rc::clone(combiner)))
    }
}

impl Memory for View {
    fn load(&self, at: usize, _: Ordering) -> u64 {
        assert!(self.1.is_none(), "a load across the bus");
        self.0.borrow()[at / 8]
    }

    fn store(&self, at: usize, value: u64, _: Ordering) {
        let combiner =
            &mut *self.1.as_ref().expect("each side writes only to the other").borrow_mut();
        combiner.held.retain(|(cells, held, _)| !Rc::ptr_eq(cells, &self.0) || *held != at);
        combiner.held.push((Rc::clone(&self.0), at, value));
        if combiner.random.u32(..4) == 0 {
            combiner.let_one_go();
        }
    }

    fn drain_stores(&self) {
        let combiner = &mut *self.1.as_ref().unwrap().borrow_mut();
        combiner.fences += 1;
        while !combiner.held.is_empty() && combiner.ignored != Some(combiner.fences % 2) {
            combiner.let_one_go();
        }
    }

    fn swap(&self, _: usize, _: u64, _: Ordering) -> u64 {
        panic!("an atomic across the bus")
    }

    fn fetch_add(&self, _: usize, _: u64, _: Ordering) -> u64 {
        panic!("an atomic across the bus")
    }

    fn fetch_or(&self, _: usize, _: u64, _: Ordering) {
        panic!("an atomic across the bus")
    }

    fn compare_exchange(&self, _: usize, _: u64, _: u64) -> Result<u64, u64> {
        panic!("an atomic across the bus")
    }

    fn fence(&self) {}

    fn light_fence(&self) {}

    fn wait(&self, _: usize, _: Duration) {
        panic!("a futex across the bus")
    }

    fn wake(&self, _: usize) {
        panic!("a futex across the bus")
    }
}

fn across(view: View) -> WriteOnly<View> {
    let is_across = true;
    WriteOnly::new(view, is_across)
}

/// Sends five laps of records across the simulated bus, and checks that each record, credit and watch flag arrives
/// whole and at once.
fn exchange(seed: u64, ignored: Option<u32>) {
    const SLOTS: usize = 4;
    let combiner = |observer| {
        let random = fastrand::Rng::with_seed(seed);
        Rc::new(RefCell::new(Combiner { held: Vec::new(), random, observer, ignored, fences: 0 }))
    };
    let [slots, bulk, credit, watch] = [SLOTS * SLOT, SLOTS * SLOT, 8, 8].map(View::new);
    let readers = combiner(Rc::new(|| {}) as Rc<dyn Fn()>);
    let consumer =
        Consumer::new([slots.clone(), slots.clone()], SLOTS, across(credit.through(&readers)));
    let reader = Rc::new(RefCell::new((consumer, 0)));
    let words = |payload: usize| (payload..payload + PAYLOAD).step_by(8);

    let (looking, local) = (Rc::clone(&reader), [slots.clone(), bulk.clone()]);
    let writers = combiner(Rc::new(move || {
        let (consumer, read) = &mut *looking.borrow_mut();
        while let Some(entry) = consumer.peek() {
            *read += 1;
            let is_whole = local
                .iter()
                .all(|view| words(entry.payload).all(|at| view.load(at, Relaxed) == *read));
            assert!(is_whole && entry.label == *read, "a header overtook its payload");
            consumer.consume();
        }
    }));
    let remote = [slots, bulk].map(|view| view.through(&writers));
    let mut producer = Producer::new(across(remote[0].clone()), SLOTS, credit);
    let (watcher, watch) = (Watcher(across(watch.through(&readers))), Watch(watch));
    for number in 1..=5 * SLOTS as u64 {
        let payload = producer.reserve().unwrap();
        remote
            .iter()
            .for_each(|view| words(payload).for_each(|at| view.store(at, number, Relaxed)));
        producer.commit(number);
        let is_odd = number % 2 == 1;
        if is_odd {
            watcher.begin()
        } else {
            watcher.end()
        }
        let seen = (reader.borrow().1, producer.released(), watch.must_notify());
        assert_eq!(seen, (number, number, !is_odd), "a store never left");
    }
}

#[test]
fn records_credits_and_watches_cross_whole_and_at_once() {
    (0..500).for_each(|seed| exchange(seed, None));
}

#[test]
#[should_panic = "a header overtook its payload"]
fn the_model_needs_the_fence_before_a_word() {
    (0..500).for_each(|seed| exchange(seed, Some(1)));
}

#[test]
#[should_panic = "a store never left"]
fn the_model_needs_the_fence_after_it() {
    (0..500).for_each(|seed| exchange(seed, Some(0)));
}
