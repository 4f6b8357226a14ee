//! How a schedule waits. In a blocking call it waits on the spot, and in any other it stops until the engine polls it
//! again.

use std::task::{Context, Poll, Waker};

use runtime::{Runtime, Wait};
use schedules::Mode;

/// Waits until `is_done`, or in [`Mode::Resumed`] only looks.
///
/// The engine passes a waker of its own only when the rank is about to sleep. The schedule then asks to be woken, and
/// calls that waker if the rank must poll once more first.
#[inline(always)]
pub fn poll_until<'a>(
    runtime: &Runtime,
    mode: Mode,
    task: &Context<'_>,
    wait: impl FnOnce() -> Wait<'a>,
    mut is_done: impl FnMut() -> bool,
) -> Poll<()> {
    if mode == Mode::Blocking {
        // The wait cannot fail: it has no time limit, and a member's death ends the job.
        let _ = runtime.wait(wait(), is_done);
    } else if !is_done() {
        let is_sleepy = task.waker().data() != Waker::noop().data();
        if is_sleepy && !wait().waiters.is_some_and(|waiters| runtime.node.enlist(waiters)) {
            task.waker().wake_by_ref();
        }
        return Poll::Pending;
    }
    Poll::Ready(())
}
