//! Counts the operations that have been shipped to one peer and have not completed.
//!
//! The operations are counted in batches, and each flush or request closes the open batch. So a flush or a request
//! waits only for what was issued before it, however much other threads issue meanwhile.

use std::collections::VecDeque;

/// The unfinished operations on one peer. `R` is the request that completes with a batch, and is generic so that the
/// tests need no Open MPI.
pub struct Outstanding<R> {
    /// The number of the oldest batch that has not been retired. Batch numbers wrap.
    first: u32,
    /// For each closed batch, oldest first, the number of its unfinished operations and its request.
    closed: VecDeque<(usize, Option<R>)>,
    /// The number of unfinished operations in the open batch.
    open: usize,
    /// An operation on this peer has failed, so every later flush and request fails too.
    pub has_failed: bool,
}

impl<R> Default for Outstanding<R> {
    fn default() -> Self {
        Self { first: 0, closed: VecDeque::new(), open: 0, has_failed: false }
    }
}

impl<R> Outstanding<R> {
    fn open_batch(&self) -> u32 {
        self.first.wrapping_add(self.closed.len() as u32)
    }

    /// Adds an operation to the open batch, and returns that batch's number for [`Self::finish`].
    pub fn start(&mut self) -> u32 {
        self.open += 1;
        self.open_batch()
    }

    /// Counts the completion of an operation in `batch`. Call [`Self::take_finished`] next, to retire the batch if that
    /// was its last.
    #[inline(always)]
    pub fn finish(&mut self, batch: u32) {
        let closed = self.closed.get_mut(batch.wrapping_sub(self.first) as usize);
        *closed.map_or(&mut self.open, |(count, _)| count) -= 1;
    }

    pub fn is_empty(&self) -> bool {
        self.open == 0 && self.closed.is_empty()
    }

    /// Closes the open batch, attaches the result of `request` to it, and returns its number. If nothing is
    /// outstanding, it returns `None` and does not call `request`.
    #[inline(always)]
    pub fn close(&mut self, request: impl FnOnce() -> Option<R>) -> Option<u32> {
        let batch = (!self.is_empty()).then(|| self.open_batch())?;
        self.closed.push_back((std::mem::take(&mut self.open), request()));
        Some(batch)
    }

    /// Retires finished batches from the oldest on, and stops at the first that has a request, which it returns. Call
    /// it until it returns `None`.
    #[inline(always)]
    pub fn take_finished(&mut self) -> Option<R> {
        while self.closed.front()?.0 == 0 {
            self.first = self.first.wrapping_add(1);
            if let (_, Some(request)) = self.closed.pop_front()? {
                return Some(request);
            }
        }
        None
    }

    /// Whether `batch` and all batches before it have completed.
    pub fn is_retired(&self, batch: u32) -> bool {
        batch.wrapping_sub(self.first) as usize >= self.closed.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_waits_for_all_earlier_operations_and_no_later_one() {
        let mut outstanding = Outstanding { first: u32::MAX, ..Outstanding::default() };
        assert_eq!(outstanding.close(|| Some("needless")), None);
        let slow = outstanding.start();
        outstanding.close(|| Some("request"));
        let quick = outstanding.start();
        let flush = outstanding.close(|| None).unwrap();
        let later = outstanding.start();
        outstanding.finish(quick);
        assert!(outstanding.take_finished().is_none() && !outstanding.is_retired(flush));
        outstanding.finish(slow);
        assert_eq!([(); 2].map(|()| outstanding.take_finished()), [Some("request"), None]);
        assert!(outstanding.is_retired(flush) && !outstanding.is_empty());
        outstanding.finish(later);
        assert!(outstanding.is_empty());
    }
}
