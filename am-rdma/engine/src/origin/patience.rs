//! How long a target has been silent.

use std::time::{Duration, Instant};

/// Silent polls from one look at the clock to the next.
const POLLS_PER_LOOK: u32 = 32;
/// The longest pause between two nudges.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Patience {
    polls: u32,
    /// When the silence was first noticed, and how long it had lasted at the last nudge.
    silence: Option<(Instant, Duration)>,
    pub is_spent: bool,
}

impl Patience {
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.polls, self.is_spent) = (0, false);
    }

    /// Counts a poll, and returns true after `limit`, and again each time the silence has doubled.
    #[inline(always)]
    pub fn runs_out(&mut self, limit: Duration) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.polls.is_multiple_of(POLLS_PER_LOOK) && self.look(limit)
    }

    #[inline(never)]
    fn look(&mut self, limit: Duration) -> bool {
        let now = Instant::now();
        if self.polls == POLLS_PER_LOOK {
            self.silence = None;
        }
        let (since, nudged) = self.silence.get_or_insert((now, Duration::ZERO));
        let is_due = now - *since >= *nudged + limit.max(LONGEST_PAUSE.min(*nudged));
        if is_due {
            (*nudged, self.is_spent) = (now - *since, true);
        }
        is_due
    }
}
