//! How long a target has been silent. It goes by the clock, since a program may poll only now and then.

use std::time::{Duration, Instant};

use policy::tuning;

/// The longest pause between two nudges.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
enum Silence {
    /// The target has just been heard from, or been sent something.
    #[default]
    Broken,
    /// One poll has found nothing since. A stream of replies gets no further than this, and never reads the clock.
    Begun,
    /// With when that was, and how long it had lasted at the last nudge.
    Timed(Instant, Duration),
}

#[derive(Default)]
pub struct Patience {
    silence: Silence,
    spins: u32,
    pub is_spent: bool,
}

impl Patience {
    #[inline(always)]
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Notes a silent poll, and returns true after `limit`, and again each time the silence has doubled.
    #[inline]
    pub fn runs_out(&mut self, limit: Duration, is_spinning: bool) -> bool {
        self.spins = self.spins.wrapping_add(1);
        if is_spinning && !self.spins.is_multiple_of(tuning::SPINS_PER_CLOCK_READ) {
            return false;
        }
        match &mut self.silence {
            Silence::Broken => self.silence = Silence::Begun,
            Silence::Begun => self.silence = Silence::Timed(Instant::now(), Duration::ZERO),
            Silence::Timed(since, nudged) => {
                let lasted = since.elapsed();
                if lasted >= *nudged + limit.max(LONGEST_PAUSE.min(*nudged)) {
                    (*nudged, self.is_spent) = (lasted, true);
                    return true;
                }
            }
        }
        false
    }
}
