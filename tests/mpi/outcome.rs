//! Reads the counters and messages that a job printed.

use std::collections::{BTreeMap, HashMap};

pub struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Each rank's counters by name, from the lines that `btl_rsamsh_stats` makes it print in `MPI_Finalize`.
    pub fn counters(&self) -> BTreeMap<usize, HashMap<&str, u64>> {
        let lines = self.stderr.lines().filter_map(|line| {
            let (rank, pairs) = line.strip_prefix("rsamsh: rank ")?.split_once(' ')?;
            let pairs = pairs.split(' ').map(|pair| {
                let (key, count) = pair.split_once('=')?;
                Some((key, count.parse().ok()?))
            });
            Some((rank.parse().ok()?, pairs.collect::<Option<Vec<_>>>()?))
        });
        let mut ranks = BTreeMap::<usize, HashMap<_, _>>::new();
        lines.for_each(|(rank, counters)| ranks.entry(rank).or_default().extend(counters));
        ranks
    }

    /// The sum of `counter` over the ranks. It is never 0 merely because rsamsh was not loaded.
    #[track_caller]
    pub fn total(&self, counter: &str) -> u64 {
        let ranks = self.counters();
        assert!(!ranks.is_empty(), "no rank printed its counters");
        ranks.values().map(|counters| counters[counter]).sum()
    }

    /// Checks that each counter, summed over the ranks, is at least as large as given.
    #[track_caller]
    pub fn shows(&self, minimums: &[(&str, u64)]) -> &Self {
        for (counter, least) in minimums {
            assert!(*least > 0, "a floor of 0 for {counter} cannot fail");
            let total = self.total(counter);
            assert!(total >= *least, "{counter} is {total}, which is below {least}");
        }
        self
    }

    /// Checks that the job passed, and that `btl_base_verbose` printed this sentence once.
    #[track_caller]
    pub fn explains(&self, sentence: &str) -> &Self {
        let times = self.stderr.matches(&format!("] rsamsh: {sentence}\n")).count();
        assert!(self.succeeded && times == 1, "{sentence}");
        self
    }
}
