//! Measures how long a target has been silent, to decide when to wake it or take over its work. It goes by the clock
//! and not by a count of polls, since a program may poll only now and then.

use std::time::{Duration, Instant};

use policy::tuning;

#[derive(Default)]
enum Silence {
    /// The origin has just heard from the target, or has sent it something.
    #[default]
    Broken,
    /// One poll has found no reply since then. A steady stream of replies never gets beyond this state, and so never
    /// pays for reading the clock.
    Begun,
    /// The silence began at `since`, and had lasted for `nudged` when the target was last nudged.
    Timed { since: Instant, nudged: Duration },
}

/// The silence of one target.
#[derive(Default)]
pub struct Patience {
    silence: Silence,
    /// Counts the silent polls, so that a spinning origin reads the clock only in some of them.
    spins: u32,
    /// Whether [`Self::runs_out`] has returned true during this silence.
    pub is_spent: bool,
}

impl Patience {
    #[inline]
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Notes a poll that found no reply. Returns true once the silence has lasted for `limit`, and again whenever it
    /// has doubled or grown by [`tuning::LONGEST_NUDGE_GAP`].
    #[inline]
    pub fn runs_out(&mut self, limit: Duration, is_spinning: bool) -> bool {
        self.spins = self.spins.wrapping_add(1);
        if is_spinning && !self.spins.is_multiple_of(tuning::SPINS_PER_CLOCK_READ) {
            return false;
        }
        match &mut self.silence {
            Silence::Broken => self.silence = Silence::Begun,
            Silence::Begun => {
                self.silence = Silence::Timed { since: Instant::now(), nudged: Duration::ZERO }
            }
            Silence::Timed { since, nudged } => {
                let lasted = since.elapsed();
                if lasted >= *nudged + limit.max(tuning::LONGEST_NUDGE_GAP.min(*nudged)) {
                    (*nudged, self.is_spent) = (lasted, true);
                    return true;
                }
            }
        }
        false
    }
}
