//! This process's counters, and the line that shows them.

use config::{Counter, Counts};
use opal::output::say;
use opal::process::Proc;

/// They outlast the runtime and only grow, since an MPI_T tool may read them from any thread at any time.
pub static COUNTS: Counts = Counts::new();

/// Prints what has been counted since its start when it is dropped.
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
}

impl Drop for Statistics {
    fn drop(&mut self) {
        say(self.at_start.iter().fold(self.name.clone(), |line, &(counter, before)| {
            format!("{line} {}={}", counter.name(), COUNTS.get(counter) - before)
        }));
    }
}
