//! The algorithms as plain functions, for steps and messages that do their waiting themselves.

#[allow(
    clippy::duplicate_mod,
    reason = "the algorithms are written once, and compiled in two ways"
)]
#[allow(dead_code, reason = "only the calls that must be quickest use this copy")]
#[path = "algorithms/mod.rs"]
mod algorithms;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

pub use algorithms::*;
use maybe_async::must_be_sync as schedule;

#[inline(always)]
fn wait<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    match poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a blocking collective has stopped halfway"),
    }
}

/// Runs a resumable schedule to its end, on steps and messages that do their waiting themselves.
pub fn finish<T>(schedule: impl Future<Output = T>) -> T {
    let mut schedule = pin!(schedule);
    wait(|task| schedule.as_mut().poll(task))
}
