//! An allocator that counts each thread's bytes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static IN_USE: Cell<isize> = const { Cell::new(0) };
}

/// Returns how many more bytes this thread has allocated than freed.
pub fn in_use() -> isize {
    IN_USE.get()
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and the counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_USE.set(in_use() + layout.size() as isize);
        // SAFETY: the caller meets the conditions of `GlobalAlloc::alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.set(in_use() - layout.size() as isize);
        // SAFETY: the caller passes a block that `alloc` got from the system's allocator with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
