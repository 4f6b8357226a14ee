//! This process's counters, and the line that shows them.

use config::{Counter, Counts};

use crate::opal::process::Proc;
use crate::say;

/// They outlast the BTL and only grow, since an MPI_T tool may read them from any thread at any time.
pub static COUNTS: Counts = Counts::new();

/// What to print when the BTL or the emulation closes.
pub struct Statistics {
    /// Open MPI may have forgotten the process's name by then.
    name: String,
    at_start: Vec<(Counter, u64)>,
}

impl Statistics {
    pub fn start(counters: &[Counter]) -> Self {
        let at_start = counters.iter().map(|counter| (*counter, COUNTS.get(*counter))).collect();
        Self { name: Proc::own().name().to_string(), at_start }
    }

    pub fn print(self) {
        say(self.at_start.into_iter().fold(self.name, |line, (counter, before)| {
            format!("{line} {}={}", counter.name(), COUNTS.get(counter) - before)
        }));
    }
}
