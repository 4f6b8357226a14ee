//! Remembers which parts of a process's buffers lie on huge pages, where single copy is as fast as `memcpy`. The answers
//! only steer the choice of a protocol, so a stale or a guessed one costs nothing but time.

use std::fmt::Display;
use std::io;
use std::ops::Range;

use policy::tuning;

use crate::os::pages::first_huge_stretch;

/// The first stretch of a buffer that lies on huge pages, which is empty if there is none.
struct Known {
    buffer: Range<u64>,
    huge: Range<u64>,
    /// The value of [`PageKinds::carried`] at which to ask again, since the kernel may have collapsed pages.
    expires: u64,
}

#[derive(Default)]
pub struct PageKinds {
    /// The latest answers, of which the newest comes last.
    known: Vec<Known>,
    /// The bytes of all transfers that were asked about.
    carried: u64,
    /// How many bytes it takes to pay for the questions that the kernel has been asked.
    owed: u64,
    /// Whether the buffer of the last question counted as huge. That is the guess where a question would not pay.
    was_huge: bool,
    /// The kernel has refused a question for a reason that will last.
    is_refused: bool,
}

impl PageKinds {
    /// The offsets of the first stretch of the `len` bytes at `address` that is thought to lie on huge pages, in the
    /// `process` that `/proc` names so.
    pub fn huge_stretch(
        &mut self,
        process: impl Display,
        address: u64,
        len: usize,
    ) -> Range<usize> {
        let buffer = address..address.saturating_add(len as u64);
        let huge = self.find(buffer.clone(), || first_huge_stretch(process, buffer));
        (huge.start - address) as usize..(huge.end - address) as usize
    }

    /// The first stretch of `buffer` that lies on huge pages. `ask` puts that question to the kernel.
    fn find(
        &mut self,
        buffer: Range<u64>,
        ask: impl FnOnce() -> io::Result<Option<Range<u64>>>,
    ) -> Range<u64> {
        let (len, none) = (buffer.end - buffer.start, buffer.start..buffer.start);
        let covers =
            |known: &Known| known.buffer.start <= buffer.start && buffer.end <= known.buffer.end;
        let clip = |huge: &Range<u64>| {
            let [start, end] = [huge.start, huge.end].map(|at| at.clamp(buffer.start, buffer.end));
            start..end
        };
        let step = tuning::BYTES_PER_PAGE_QUESTION;
        self.carried += len;
        let at = self.known.iter().rposition(covers);
        let may_ask =
            !self.is_refused && self.owed <= self.carried + step * tuning::KNOWN_BUFFERS as u64;
        match at.map(|at| &self.known[at]) {
            Some(known) if known.expires > self.carried || !may_ask => return clip(&known.huge),
            None if !may_ask => return if self.was_huge { buffer } else { none },
            _ => self.owed = self.owed.max(self.carried) + step,
        }
        let answer = ask();
        let is_passing = |error: &io::Error| {
            matches!(
                error.raw_os_error(),
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EINTR | libc::EFAULT)
            )
        };
        self.is_refused = answer.as_ref().is_err_and(|error| !is_passing(error));
        let huge = answer.ok().flatten().unwrap_or(none);
        self.was_huge = policy::counts_as_huge(huge.end - huge.start, len);
        if let Some(at) = at.or((self.known.len() == tuning::KNOWN_BUFFERS).then_some(0)) {
            self.known.remove(at);
        }
        let expires = self.carried + step.max(len) * tuning::KNOWN_BUFFERS as u64;
        self.known.push(Known { buffer, huge: huge.clone(), expires });
        huge
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn buffers_of_both_kinds_are_told_apart_with_few_questions() {
        let (mut kinds, asked) = (PageKinds::default(), Cell::new(0));
        let mut find = |number: u64| {
            let buffer = number * MIB..(number + 1) * MIB;
            let answer = number.is_multiple_of(2).then(|| buffer.clone());
            let ask = || {
                asked.set(asked.get() + 1);
                Ok(answer)
            };
            !kinds.find(buffer, ask).is_empty()
        };
        assert!((0..1000).all(|turn| find(turn % 4) == turn.is_multiple_of(2)));
        assert!(asked.replace(0) <= 40);
        (0..1000).for_each(|number| _ = find(number));
        assert!((100..=150).contains(&asked.get()));
    }
}
