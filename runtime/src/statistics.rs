//! This process's counters, and the line that shows them.

use config::{Counter, Counts};
use opal::output::say;
use opal::process::Proc;

/// The counters of this process. They outlast the runtime and only grow, since an MPI_T tool may read them from any
/// thread at any time.
pub static COUNTS: Counts = Counts::new();

/// Prints the statistics line when it is dropped: how much each counter has grown since [`Self::start`].
pub struct Statistics {
    /// The process's name, which is taken at the start since Open MPI may have forgotten it by the end.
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
