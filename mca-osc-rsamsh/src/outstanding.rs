//! The operations that have been shipped to one peer and have not completed.
//!
//! They are counted in batches, which a flush or a request closes. So each waits for what was issued before it,
//! however much other threads issue meanwhile.

use std::collections::VecDeque;

/// `R` stands for a request.
pub struct Outstanding<R> {
    /// The number of the oldest batch. The numbers wrap.
    first: u32,
    closed: VecDeque<(usize, Option<R>)>,
    open: usize,
    pub has_failed: bool,
}

impl<R> Default for Outstanding<R> {
    fn default() -> Self {
        Self { first: 0, closed: VecDeque::new(), open: 0, has_failed: false }
    }
}

impl<R> Outstanding<R> {
    #[inline(always)]
    fn open_batch(&self) -> u32 {
        self.first.wrapping_add(self.closed.len() as u32)
    }

    /// Counts an operation, and returns its batch.
    #[inline(always)]
    pub fn start(&mut self) -> u32 {
        self.open += 1;
        self.open_batch()
    }

    /// Counts the end of one. Call [`Self::take_finished`] next.
    #[inline(always)]
    pub fn finish(&mut self, batch: u32) {
        let closed = self.closed.get_mut(batch.wrapping_sub(self.first) as usize);
        *closed.map_or(&mut self.open, |(count, _)| count) -= 1;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.open == 0 && self.closed.is_empty()
    }

    /// Closes the batch, unless nothing is outstanding, and returns its number.
    #[inline(always)]
    pub fn close(&mut self, request: impl FnOnce() -> Option<R>) -> Option<u32> {
        let batch = (!self.is_empty()).then(|| self.open_batch())?;
        self.closed.push_back((std::mem::take(&mut self.open), request()));
        Some(batch)
    }

    /// Retires the batches that have finished with all before them, up to one that has a request.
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

    #[inline(always)]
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
