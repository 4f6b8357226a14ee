//! The operations on shared words that the algorithms in `sync/` use. Mapped segments implement them, and so does
//! loom's model, so the tests explore the same code that ships.

use std::sync::atomic::Ordering;
use std::time::Duration;

/// Words with different writers lie this many bytes apart, since processors fetch cache lines in pairs.
pub const APART: usize = 128;

/// 64-bit words that another process also uses, addressed by the byte offset `at`. The first five methods are those of
/// `AtomicU64`.
pub trait Memory {
    fn load(&self, at: usize, order: Ordering) -> u64;
    fn store(&self, at: usize, value: u64, order: Ordering);
    fn swap(&self, at: usize, value: u64, order: Ordering) -> u64;
    fn fetch_add(&self, at: usize, value: u64, order: Ordering) -> u64;
    fn fetch_or(&self, at: usize, bits: u64, order: Ordering);
    /// Replaces `old` by `new`, or fails with the value that was there instead. The ordering is `AcqRel` on success,
    /// and `Acquire` on failure.
    fn compare_exchange(&self, at: usize, old: u64, new: u64) -> Result<u64, u64>;
    /// Orders earlier stores before later loads, by a full processor fence.
    fn fence(&self);
    /// Keeps the compiler, but not the processor, from moving a load ahead of an earlier store. It costs nothing at run
    /// time, and the other side must make up for the missing fence.
    fn light_fence(&self);
    /// Flushes the processor's write-combining buffers, so that earlier stores across a SCIF bus leave before all later
    /// stores.
    fn drain_stores(&self);
    /// Sleeps on a futex while the word at `at` is 1, until [`Memory::wake`] or `timeout`. It may return early.
    fn wait(&self, at: usize, timeout: Duration);
    /// Ends a [`Memory::wait`] on the word at `at`, in whichever process it is.
    fn wake(&self, at: usize);
}
