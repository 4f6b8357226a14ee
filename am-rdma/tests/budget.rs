//! Once the tables have grown, an operation allocates nothing, in am-rdma or in shm.
#![allow(unsafe_code)]

#[path = "support/loopback.rs"]
mod loopback;
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use am_rdma::Work;
use loopback::{Loopback, fetch_add};
use support::Bytes;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises, passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises, passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn operations_do_not_allocate() {
    let mut pair = Loopback::new();
    let buffers = [8, 1000, 300_000].map(|len| [1, 2].map(|fill| Bytes::new(&vec![fill; len])));
    let mut allocations_in = |rounds| {
        let before = ALLOCATIONS.get();
        for [local, remote] in buffers.iter().cycle().take(rounds).copied() {
            pair.run(remote, Work::Put(local.source()));
            pair.run(remote, fetch_add(local));
            pair.run(remote, Work::Get(local.sink()));
        }
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(300) > 0);
    assert_eq!(allocations_in(3000), 0);
}
