//! Tests of the table of regions: loom models of a search during a change, and checks of its results and its cost.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use shm::model::{Model, both, explore, spin};

use super::*;

/// A heap of two tables, at the addresses 0 and 1. Freeing one writes a false region into it, as its memory's next user
/// might.
#[derive(Clone)]
struct TwoTables([Model; 2]);

impl Heap<Model> for TwoTables {
    const FIRST_NODES: usize = 2;

    fn allocate_table(&self, len: usize) -> Option<(u64, Model)> {
        let index = len / (4 * NODE);
        Some((index as u64, self.0[index].clone()))
    }

    fn free_table(&self, address: u64) {
        self.0[address as usize].store(NODE + WORD, 999, Relaxed);
    }
}

/// Attaches a region at each address in `before`. An origin must then find the region at 100, in every interleaving
/// with the owner's `change`.
fn search_beside(
    change: fn(&mut Attached<Model>, &TwoTables, &Head<'_, Model>),
    before: &'static [u64],
) {
    explore(move || {
        let (head, heap) =
            (Model::new(3 * WORD), TwoTables([2, 4].map(|nodes| Model::new(nodes * NODE))));
        let mut attached = Attached::default();
        before.iter().for_each(|&start| {
            attached.attach(&heap, &Head { words: &head, at: 0 }, start..start + 10).unwrap()
        });
        let attached = Rc::new(Cell::new(attached));
        both(move |rank| match rank {
            0 => change(&mut attached.take(), &heap, &Head { words: &head, at: 0 }),
            _ => {
                let map = |address, _| Ok(heap.0[address as usize].clone());
                assert_eq!(spin(|| find(&Head { words: &head, at: 0 }, 105, map)), Ok(100..110));
            }
        });
    });
}

#[test]
fn an_origin_is_not_misled_by_a_table_that_is_replaced_and_used_again() {
    search_beside(|attached, heap, head| attached.attach(heap, head, 50..60).unwrap(), &[100]);
}

#[test]
fn an_origin_is_not_misled_while_another_region_is_detached() {
    search_beside(|attached, _, head| attached.detach(head, 50).unwrap(), &[100, 50]);
    search_beside(|attached, _, head| attached.detach(head, 200).unwrap(), &[100, 200]);
}

/// Memory for one thread that counts its loads and stores, which measures work without a clock.
#[derive(Clone)]
struct Counted(Rc<[Cell<u64>]>, Rc<Cell<usize>>);

impl Counted {
    fn word(&self, at: usize) -> &Cell<u64> {
        self.1.set(self.1.get() + 1);
        &self.0[at / WORD]
    }
}

impl Memory for Counted {
    fn load(&self, at: usize, _: Ordering) -> u64 {
        self.word(at).get()
    }
    fn store(&self, at: usize, value: u64, _: Ordering) {
        self.word(at).set(value)
    }
    fn fence(&self) {}
    fn swap(&self, _: usize, _: u64, _: Ordering) -> u64 {
        unreachable!()
    }
    fn fetch_add(&self, _: usize, _: u64, _: Ordering) -> u64 {
        unreachable!()
    }
    fn fetch_or(&self, _: usize, _: u64, _: Ordering) {
        unreachable!()
    }
    fn compare_exchange(&self, _: usize, _: u64, _: u64) -> std::result::Result<u64, u64> {
        unreachable!()
    }
    fn light_fence(&self) {
        unreachable!()
    }
    fn drain_stores(&self) {
        unreachable!()
    }
    fn wait(&self, _: usize, _: Duration) {
        unreachable!()
    }
    fn wake(&self, _: usize) {
        unreachable!()
    }
}

impl Heap<Counted> for Counted {
    fn allocate_table(&self, len: usize) -> Option<(u64, Counted)> {
        Some((0, Counted(vec![Cell::new(u64::MAX); len / WORD].into(), self.1.clone())))
    }

    fn free_table(&self, _: u64) {}
}

fn head() -> Counted {
    Counted(vec![Cell::new(0); 3].into(), Rc::default())
}

#[test]
fn it_agrees_with_an_ordered_map() {
    let (mut random, head, mut attached) =
        (fastrand::Rng::with_seed(1), head(), Attached::default());
    let mut expected = BTreeMap::new();
    for _ in 0..20_000 {
        let (start, len) = (random.u64(..2000), random.u64(1..9));
        let last = |map: &BTreeMap<u64, u64>, address| {
            map.range(..=address).next_back().map(|(start, end)| *start..*end)
        };
        if random.bool() {
            let is_free = last(&expected, start + len - 1).is_none_or(|last| last.end <= start);
            assert_eq!(
                attached.attach(&head, &Head { words: &head, at: 0 }, start..start + len).is_ok(),
                is_free
            );
            expected.extend(is_free.then_some((start, start + len)));
        } else {
            assert_eq!(
                attached.detach(&Head { words: &head, at: 0 }, start).is_ok(),
                expected.remove(&start).is_some()
            );
        }
        let found = find(&Head { words: &head, at: 0 }, start + 3, |_, _| {
            Ok(attached.tree().unwrap().words.clone())
        });
        assert_eq!(
            found.unwrap().ok(),
            last(&expected, start + 3).filter(|last| last.end > start + 3)
        );
    }
}

#[test]
fn ten_times_the_regions_cost_little_more_than_ten_times_the_work() {
    let work = |count: u64| {
        let (head, mut attached) = (head(), Attached::default());
        (0..count).rev().for_each(|at| {
            attached.attach(&head, &Head { words: &head, at: 0 }, 64 * at..64 * at + 8).unwrap()
        });
        (0..count).for_each(|at| attached.detach(&Head { words: &head, at: 0 }, 64 * at).unwrap());
        head.1.get()
    };
    assert!(work(20_000) < 15 * work(2000));
}
