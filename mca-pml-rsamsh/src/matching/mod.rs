//! MPI's rules of matching, at a cost that does not grow with the length of a queue.

mod envelope;
mod list;
#[cfg(test)]
mod tests;

pub use envelope::Envelope;
use policy::tuning;

use envelope::{BY_CONTEXT, WILDCARDS};
use list::List;

/// The posted queue: receives that wait for a message. One index is enough, since a message can be looked up under each
/// of the four patterns that match it.
pub type Posted<T> = List<T, 1>;

/// The unexpected queue: messages that wait for a receive. It has an index for each kind of pattern, and one by
/// context.
pub type Unexpected<T> = List<T, { BY_CONTEXT + 1 }>;

/// The outcome of a [`scan`].
enum Scan {
    /// The key of the oldest entry that fits.
    Found(usize),
    /// The scan saw the whole list, and no entry fits.
    Absent,
    /// The scan stopped early, so the index must answer.
    AskIndex,
}

/// Looks for an entry that `fits` among the oldest few, where most matches are. It stops after the first entry if the
/// index `kind` is up to date, since a look-up is then cheap.
#[inline(always)]
fn scan<T, const N: usize>(
    list: &List<T, N>,
    kind: usize,
    fits: impl Fn(Envelope) -> bool,
) -> Scan {
    for (count, (key, envelope)) in list.iter().enumerate() {
        if fits(envelope) {
            return Scan::Found(key);
        } else if count == tuning::ENTRIES_SCANNED || list.is_indexed(kind) {
            return Scan::AskIndex;
        }
    }
    Scan::Absent
}

impl<T> Posted<T> {
    /// The key of the oldest posted receive that matches `message`.
    #[inline(always)]
    pub fn find_receive(&mut self, message: Envelope) -> Option<usize> {
        match scan(self, 0, |pattern| message.matches(pattern)) {
            Scan::AskIndex => {
                self.look_up(0, (0..WILDCARDS.len()).map(|kind| message.widened(kind)))
            }
            Scan::Found(key) => Some(key),
            Scan::Absent => None,
        }
    }
}

impl<T> Unexpected<T> {
    /// The key of the oldest message of the communicator with this `context`, whatever its source and tag.
    pub fn find_in_context(&mut self, context: u32) -> Option<usize> {
        match scan(self, BY_CONTEXT, |message| message.context() == context) {
            Scan::AskIndex => {
                self.look_up(BY_CONTEXT, std::iter::once(Envelope::new(context, None, -1)))
            }
            Scan::Found(key) => Some(key),
            Scan::Absent => None,
        }
    }

    /// The key of the oldest message that `pattern` matches.
    #[inline(always)]
    pub fn find_message(&mut self, pattern: Envelope) -> Option<usize> {
        match scan(self, pattern.kind(), |message| message.matches(pattern)) {
            Scan::AskIndex => self.look_up(pattern.kind(), std::iter::once(pattern)),
            Scan::Found(key) => Some(key),
            Scan::Absent => None,
        }
    }
}
