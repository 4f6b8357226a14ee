//! The profile as JSON. Users keep these files, so every later release must read each version. A new field needs a
//! default; any other change needs a new version, and a migration here. `docs/profile.md` describes the fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const FORMAT: &str = "rsamsh-profile";
const VERSION: u64 = 1;

/// The figures of some or all ranks of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    format: String,
    version: u64,
    /// The program's name and its arguments, on the first rank.
    pub command: Vec<String>,
    /// The number of ranks in the job.
    pub size: u32,
    /// The ranks that were profiled, in rising order.
    pub ranks: Vec<Rank>,
}

/// The figures of one rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rank {
    /// Its number in `MPI_COMM_WORLD`.
    pub rank: u32,
    /// The time from the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub seconds: f64,
    /// One for each MPI function that it called.
    pub calls: Vec<Call>,
    /// One for each rank that it sent to or fetched from.
    pub pairs: Vec<Pair>,
    /// What rsamsh left to Open MPI.
    pub left: Vec<Left>,
    /// rsamsh's counters, by their names.
    pub counters: BTreeMap<String, u64>,
}

/// The sums for one MPI function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Call {
    /// Such as `MPI_Send`.
    pub name: String,
    /// It is `None` if only some of Open MPI's steps within the calls were seen.
    pub count: Option<u64>,
    /// The bytes that the calls sent.
    pub bytes_sent: u64,
    /// The bytes that they received, or that their requests did.
    pub bytes_received: u64,
    /// The time in the calls.
    pub seconds: f64,
    /// The part of that in which the rank had nothing to do but wait.
    pub waiting_seconds: f64,
    /// The lengths of what the calls sent or fetched.
    pub sizes: Vec<Size>,
}

/// The transfers whose length rounds up to one power of two.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Size {
    /// That power, or 0.
    pub up_to: u64,
    /// How many there were.
    pub count: u64,
}

/// The transfers that a rank has started with one other.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pair {
    /// The other rank.
    pub rank: u32,
    /// How many messages, one-sided calls and blocks there were.
    pub transfers: u64,
    /// The bytes that went to the other rank.
    pub bytes_sent: u64,
    /// The bytes that one-sided calls took from it.
    pub bytes_fetched: u64,
}

/// Something that Open MPI's own components did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Left {
    /// A noun in the plural, such as "messages".
    pub what: String,
    /// What follows "as" in a sentence.
    pub why: String,
    /// It is `None` for all of them.
    pub count: Option<u64>,
}

/// Why some bytes are no profile. Each text follows the name of their file.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The JSON stops short.
    #[error(
        "is empty or cut off; copy it again, or run the job again with enough room on the disk"
    )]
    CutOff,
    /// The bytes are no JSON, or other JSON.
    #[error("is no profile of rsamsh's; name the file that --mca btl_rsamsh_profile has written")]
    Foreign,
    /// A later release has written the file.
    #[error(
        "has format version {0}, and this rsamsh reads only up to {VERSION}; use a later release"
    )]
    Newer(u64),
    /// A field is missing or wrong.
    #[error("is damaged ({}); run the job again", .0.escape_debug())]
    Damaged(String),
}

impl Profile {
    /// A profile of the current version.
    pub fn new(command: Vec<String>, size: u32, ranks: Vec<Rank>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, command, size, ranks }
    }

    /// The content of the profile's file.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec(self).expect("a profile cannot be written as JSON");
        json.push(b'\n');
        json
    }

    /// Reads a file's content.
    pub fn from_json(json: &[u8]) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        match (serde_json::from_slice(json), serde_json::from_slice::<Self>(json)) {
            (_, Err(error)) if error.is_eof() => Err(ReadError::CutOff),
            (Err(_), _) => Err(ReadError::Foreign),
            (Ok(Head { format, .. }), _) if format != FORMAT => Err(ReadError::Foreign),
            (Ok(Head { version, .. }), _) if version > VERSION => Err(ReadError::Newer(version)),
            (_, whole) => whole.map_err(|error| ReadError::Damaged(error.to_string()))?.checked(),
        }
    }

    fn checked(self) -> Result<Self, ReadError> {
        let peers = self.ranks.iter().flat_map(|rank| &rank.pairs).map(|pair| pair.rank);
        match self.ranks.iter().map(|rank| rank.rank).chain(peers).max() {
            None => Err(ReadError::Damaged("it has no rank".to_owned())),
            Some(last) if last >= self.size => {
                Err(ReadError::Damaged(format!("it names rank {last} in a job of {}", self.size)))
            }
            Some(_) => Ok(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_start_of_a_file_is_cut_off() {
        let json = Profile::new(vec!["é\"".into()], 1, vec![Rank::default()]).to_json();
        for len in 0..json.len() - 1 {
            assert!(matches!(Profile::from_json(&json[..len]), Err(ReadError::CutOff)), "{len}");
        }
        assert_eq!(Profile::from_json(&json).unwrap().command, ["é\""]);
    }
}
