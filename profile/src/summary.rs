//! Adds a profile up over its ranks, and prints the short table with which a job ends.

use std::collections::BTreeMap;
use std::fmt;

use crate::format::{Call, Left, Profile, Rank, Size};
use crate::units::{Bytes, Seconds};

/// How many calls the table names.
const ROWS: usize = 8;

impl Rank {
    /// The rank's time in MPI calls, and the part of that which it waited.
    pub fn time_in_mpi(&self) -> [f64; 2] {
        self.calls.iter().fold([0.0; 2], |[all, waiting], call| {
            [all + call.seconds, waiting + call.waiting_seconds]
        })
    }
}

/// The sums over all ranks of a profile.
pub struct Totals {
    /// The number of ranks.
    pub ranks: usize,
    /// The ranks' times from `MPI_Init` to `MPI_Finalize`.
    pub seconds: f64,
    /// The part of that in MPI calls.
    pub in_mpi: f64,
    /// The part of that in turn which they waited.
    pub waiting: f64,
    /// One for each MPI function, those with the most time first.
    pub calls: Vec<Call>,
    /// One for each thing and reason.
    pub left: Vec<Left>,
}

fn sum(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.zip(other).map(|(one, other)| one.saturating_add(other)).or(one).or(other)
}

impl Call {
    fn add(&mut self, other: &Self) {
        self.count = sum(self.count, other.count);
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.bytes_received = self.bytes_received.saturating_add(other.bytes_received);
        self.seconds += other.seconds;
        self.waiting_seconds += other.waiting_seconds;
        for size in &other.sizes {
            match self.sizes.binary_search_by_key(&size.up_to, |known| known.up_to) {
                Ok(at) => self.sizes[at].count = self.sizes[at].count.saturating_add(size.count),
                Err(at) => self.sizes.insert(at, *size),
            }
        }
    }

    /// The class of length that most of the call's transfers have.
    pub fn usual_size(&self) -> Option<Size> {
        self.sizes.iter().copied().max_by_key(|size| size.count)
    }
}

impl Totals {
    /// Adds `profile` up.
    pub fn of(profile: &Profile) -> Self {
        let (mut calls, mut left) = (BTreeMap::new(), BTreeMap::new());
        for call in profile.ranks.iter().flat_map(|rank| &rank.calls) {
            let new = || Call { name: call.name.clone(), ..Call::default() };
            calls.entry(&call.name).or_insert_with(new).add(call);
        }
        for one in profile.ranks.iter().flat_map(|rank| &rank.left) {
            let all =
                left.entry((&one.what, &one.why)).or_insert(Left { count: None, ..one.clone() });
            all.count = sum(all.count, one.count);
        }
        let mut calls = Vec::from_iter(calls.into_values());
        calls.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        Self {
            ranks: profile.ranks.len(),
            seconds: profile.ranks.iter().map(|rank| rank.seconds).sum(),
            in_mpi: calls.iter().fold(0.0, |all, call| all + call.seconds),
            waiting: calls.iter().fold(0.0, |all, call| all + call.waiting_seconds),
            calls,
            left: left.into_values().collect(),
        }
    }

    /// What percentage `part` is of `whole`, which may be 0.
    pub fn percent(part: f64, whole: f64) -> f64 {
        if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
    }

    /// The sentence that sums the job up.
    pub fn headline(&self) -> String {
        format!(
            "{} {} ran for {}, and spent {:.1}% of that in MPI; {:.0}% of the MPI time was waiting for other ranks",
            self.ranks,
            if self.ranks == 1 { "rank" } else { "ranks" },
            Seconds(self.seconds / self.ranks as f64),
            Self::percent(self.in_mpi, self.seconds),
            Self::percent(self.waiting, self.in_mpi),
        )
    }
}

impl fmt::Display for Left {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, why, count } = self;
        match count {
            Some(count) => write!(f, "{what} ({count}), as {why}"),
            None => write!(f, "all {what}, as {why}"),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline())?;
        let mut rest = Call { name: "others".to_owned(), ..Call::default() };
        let shown = if self.calls.len() > ROWS + 1 { ROWS } else { self.calls.len() };
        self.calls[shown..].iter().for_each(|call| rest.add(call));
        let mut row = |[name, count, sent, received, time, waiting]: [&dyn fmt::Display; 6]| {
            writeln!(f, "  {name:26} {count:>11} {sent:>10} {received:>10} {time:>9} {waiting:>8}")
        };
        row([&"over all ranks", &"calls", &"sent", &"received", &"time", &"waiting"])?;
        for call in self.calls[..shown].iter().chain((shown < self.calls.len()).then_some(&rest)) {
            let count = call.count.map_or_else(|| "-".to_owned(), |count| count.to_string());
            let [sent, received] = [call.bytes_sent, call.bytes_received].map(Bytes);
            let waiting = format!("{:.0}%", Self::percent(call.waiting_seconds, call.seconds));
            row([&call.name, &count, &sent, &received, &Seconds(call.seconds), &waiting])?;
        }
        self.left.iter().try_for_each(|left| writeln!(f, "  left to Open MPI: {left}"))
    }
}
