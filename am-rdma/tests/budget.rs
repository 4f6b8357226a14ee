//! Checks that operations allocate nothing, in `am-rdma` or in `shm`, once the tables have grown.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use std::time::Duration;

use am_rdma::{
    Access, AddressVector, Buffer, Counter, Datatype, Endpoint, Op, Operation, Remote, Rights,
};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: `System` does all allocating and freeing, and so keeps `GlobalAlloc`'s rules. Counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller of `GlobalAlloc::alloc` guarantees that `layout` has a non-zero size.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller guarantees that `memory` came from `alloc`, and so from `System`, with this `layout`.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn operations_do_not_allocate() {
    let vector = AddressVector::table();
    let ((_, mut origin), (endpoint, mut target)) =
        (Endpoint::open(&vector).unwrap(), Endpoint::open(&vector).unwrap());
    let peer = vector.insert(endpoint.address()).unwrap();
    let region = endpoint.register(&Buffer::zeroed(300_000), Access::new(Rights::ReadWrite));
    let (there, done) = (|| Remote::new(region.key(), 0), Counter::new());
    let buffers = [8, 1000, 300_000].map(Buffer::zeroed);
    let mut allocations_in = |rounds| {
        let before = ALLOCATIONS.get();
        for local in buffers.iter().cycle().take(rounds) {
            for operation in [
                Operation::write(local, there()),
                Operation::inject(&[1_u64; 4], there()),
                Operation::fetch_atomic(Op::Sum, Datatype::U64, local, local, there()),
                Operation::read(local, there()),
            ] {
                let threshold = done.get() + 1;
                origin.post(peer, &operation.count(&done).quiet()).unwrap();
                while origin.wait_for(&done, threshold, Duration::ZERO).is_err() {
                    assert_eq!(origin.take_completion(), None);
                    while target.progress() {}
                }
            }
        }
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(600) > 0);
    assert_eq!(allocations_in(1200), 0);
}
