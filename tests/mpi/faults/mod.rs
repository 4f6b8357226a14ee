//! What real machines do to a job. rsamsh keeps working, or the job ends with the cause and the cure.

mod load;
mod peers;
mod programs;
mod settings;
mod surroundings;

use crate::job::Job;
use crate::outcome::Outcome;

/// The program at `path`, with the trouble that `tests/programs/trouble.c` makes for one rank or for all.
pub fn troubled(path: &str, trouble: &str, rank: Option<usize>) -> Job {
    let only = rank.map_or(String::new(), |rank| format!("TROUBLED_RANK={rank}"));
    Job::linked(path, &["programs/trouble"]).through(&format!("TROUBLE={trouble} {only} exec"))
}

impl Outcome {
    /// The job failed, and rsamsh said all of this in one line.
    #[track_caller]
    pub fn assert_ended_by(&self, words: &[&str]) {
        let says_all =
            |line: &str| line.contains("rsamsh: ") && words.iter().all(|word| line.contains(word));
        assert!(!self.succeeded && self.stderr.lines().any(says_all), "{words:?}");
    }
}
