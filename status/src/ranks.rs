//! A set of ranks, and how a sentence names it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A list with more stretches than this is cut short, so that it fits a line.
const MOST_SHOWN: usize = 6;

/// Ranks of `MPI_COMM_WORLD`. They are stored and shown as stretches, so that a large job takes little room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Stretch>", into = "Vec<Stretch>")]
pub struct Ranks(pub BTreeSet<u32>);

/// The first rank, the last, and the step between two.
#[derive(Serialize, Deserialize)]
struct Stretch(u32, u32, u32);

impl Stretch {
    fn ranks(&self) -> impl Iterator<Item = u32> + use<> {
        (self.0..=self.1).step_by(self.2.max(1) as usize)
    }
}

impl Ranks {
    /// The set that has only `rank`.
    pub fn one(rank: u32) -> Self {
        Self([rank].into())
    }

    /// The ranks in rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    /// Whether `rank` is in the set.
    pub fn has(&self, rank: u32) -> bool {
        self.0.contains(&rank)
    }

    /// Whether the set has no rank.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ranks for which `is_kept` holds.
    pub fn only(&self, is_kept: impl Fn(u32) -> bool) -> Self {
        self.iter().filter(|rank| is_kept(*rank)).collect()
    }

    /// Picks the singular or the plural of a word that goes with the set.
    pub fn pick<T>(&self, one: T, several: T) -> T {
        if self.0.len() == 1 { one } else { several }
    }

    /// Ranks count as a stretch if three follow each other, or four have a wider step.
    fn stretches(&self) -> Vec<Stretch> {
        let (all, mut stretches) = (Vec::from_iter(self.iter()), Vec::new());
        let mut rest = &all[..];
        while let [first, ref others @ ..] = *rest {
            let step = others.first().map_or(1, |second| second - first);
            let len = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
            let len = if len >= if step == 1 { 3 } else { 4 } { len } else { 1 };
            stretches.push(Stretch(first, rest[len - 1], step));
            rest = &rest[len..];
        }
        stretches
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        Self(ranks.into_iter().collect())
    }
}

impl From<Vec<Stretch>> for Ranks {
    fn from(stretches: Vec<Stretch>) -> Self {
        stretches.iter().flat_map(Stretch::ranks).collect()
    }
}

impl From<Ranks> for Vec<Stretch> {
    fn from(ranks: Ranks) -> Self {
        ranks.stretches()
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stretches = self.stretches();
        let (shown, rest) = stretches.split_at(stretches.len().min(MOST_SHOWN));
        let show = |stretch: &Stretch| match *stretch {
            Stretch(first, last, _) if first == last => first.to_string(),
            Stretch(first, last, 1) => format!("{first}-{last}"),
            Stretch(first, last, step) => format!("{first}, {} ... {last}", first + step),
        };
        let more = rest.iter().flat_map(Stretch::ranks).count();
        let more = (more > 0).then(|| format!("{more} more"));
        match &Vec::from_iter(shown.iter().map(show).chain(more))[..] {
            [] => write!(f, "no rank"),
            [only] => write!(f, "{} {only}", self.pick("rank", "ranks")),
            [others @ .., last] => write!(f, "ranks {} and {last}", others.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_shown_briefly_and_stored_whole() {
        let sets: [(Ranks, &str); 6] = [
            (Ranks::one(7), "rank 7"),
            ((0..2).collect(), "ranks 0 and 1"),
            ((0..256).filter(|rank| *rank != 17).collect(), "ranks 0-16 and 18-255"),
            ((1..256).step_by(2).collect(), "ranks 1, 3 ... 255"),
            ([0, 5, 6, 7, 9].into_iter().collect(), "ranks 0, 5-7 and 9"),
            ((1..12).map(|root| root * root).collect(), "ranks 1, 4, 9, 16, 25, 36 and 5 more"),
        ];
        for (ranks, shown) in sets {
            assert_eq!(ranks.to_string(), shown);
            let stored = serde_json::to_string(&ranks).unwrap();
            assert_eq!(serde_json::from_str::<Ranks>(&stored).unwrap(), ranks);
        }
    }
}
