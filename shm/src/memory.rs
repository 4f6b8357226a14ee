//! The operations on shared words that the algorithms in `sync/` use. Mapped segments implement them, and so does
//! loom's model, so the tests explore the same code that ships.

use std::sync::atomic::Ordering;
use std::time::Duration;

/// 64-bit words that another process also uses, addressed by byte offset.
pub trait Memory {
    fn load(&self, at: usize, order: Ordering) -> u64;
    fn store(&self, at: usize, value: u64, order: Ordering);
    fn swap(&self, at: usize, value: u64, order: Ordering) -> u64;
    fn fetch_add(&self, at: usize, value: u64, order: Ordering) -> u64;
    fn fetch_or(&self, at: usize, bits: u64, order: Ordering);
    /// Replaces `old` by `new`, or returns what was there instead. It acquires, and if it succeeds it releases.
    fn compare_exchange(&self, at: usize, old: u64, new: u64) -> Result<u64, u64>;
    /// Orders earlier stores before later loads.
    fn fence(&self);
    /// Keeps the compiler, but not the processor, from moving a load ahead of an earlier store.
    fn light_fence(&self);
    /// Sends write-combining stores on their way, ahead of all later stores.
    fn drain_stores(&self);
    /// Sleeps while the word is 1, until [`Memory::wake`] or the timeout. May return early.
    fn wait(&self, at: usize, timeout: Duration);
    fn wake(&self, at: usize);
}
