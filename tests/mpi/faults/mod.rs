//! Tests the faults that real machines inflict on a job. Either rsamsh keeps working, or the job ends with a message
//! that gives the cause and the cure.

mod load;
mod peers;
mod programs;
mod settings;
mod surroundings;

use crate::job::Job;
use crate::outcome::Outcome;

/// A job of the program at `path`, in which `tests/programs/trouble.c` injects the fault `trouble` into `rank`, or into
/// every rank if that is `None`.
pub fn troubled(path: &str, trouble: &str, rank: Option<usize>) -> Job {
    let only = rank.map_or(String::new(), |rank| format!("TROUBLED_RANK={rank}"));
    Job::linked(path, &["programs/trouble"]).through(&format!("TROUBLE={trouble} {only} exec"))
}

impl Outcome {
    /// Checks that the job failed, and that one line from rsamsh contains all of `words`.
    #[track_caller]
    pub fn assert_ended_by(&self, words: &[&str]) {
        let says_all =
            |line: &str| line.contains("rsamsh: ") && words.iter().all(|word| line.contains(word));
        assert!(!self.succeeded && self.stderr.lines().any(says_all), "{words:?}");
    }
}
