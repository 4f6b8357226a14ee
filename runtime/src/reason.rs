//! Why a rank waits, as plain data that can be shown to a user.

use std::fmt;

use opal::pml::call::{ANY_SOURCE, ANY_TAG};
use opal::process::Name;

/// Whom a rank waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// Nobody in particular.
    Anyone,
    /// The rank with this number in the communicator or the window.
    Rank(i32),
    /// The process with this name.
    Process(u64),
}

/// Which of the things that a peer may do is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The call says all.
    None,
    /// A message with this tag, or its receive.
    Tag(i32),
    /// Its part in the collective with this number, among those that rsamsh has done on the communicator.
    Collective(u64),
    /// Its fence, post or complete with this number on the window.
    Epoch(u64),
}

/// Why a rank waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    /// The MPI call, or the kind of call where rsamsh is not told which.
    pub call: &'static str,
    /// The context id of the communicator, or of the one that the window was made on.
    pub communicator: Option<u16>,
    /// Whom it waits for.
    pub peer: Awaited,
    /// What it waits for.
    pub detail: Detail,
}

impl Reason {
    /// One that names only the call.
    pub const fn of(call: &'static str) -> Self {
        Self { call, communicator: None, peer: Awaited::Anyone, detail: Detail::None }
    }

    /// That of a send, a receive or a probe.
    #[inline(always)]
    pub fn of_message(call: &'static str, context: u16, rank: i32, tag: i32) -> Self {
        Self {
            call,
            communicator: Some(context),
            peer: Awaited::Rank(rank),
            detail: Detail::Tag(tag),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "in {}", self.call)?;
        match self.peer {
            Awaited::Anyone => Ok(()),
            Awaited::Rank(ANY_SOURCE) => write!(out, " for any rank"),
            Awaited::Rank(rank) => write!(out, " for rank {rank}"),
            Awaited::Process(name) => write!(out, " for {}", Name(name)),
        }?;
        self.communicator.map_or(Ok(()), |context| write!(out, " of communicator {context}"))?;
        match self.detail {
            Detail::None => Ok(()),
            Detail::Tag(ANY_TAG) => write!(out, ", with any tag"),
            Detail::Tag(tag) => write!(out, ", with tag {tag}"),
            Detail::Collective(number) => write!(out, ", in collective {number}"),
            Detail::Epoch(number) => write!(out, ", in epoch {number}"),
        }
    }
}
