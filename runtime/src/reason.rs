//! Why a rank waits, as plain data that can be shown to a user.

use std::fmt;

use opal::pml::call::{ANY_SOURCE, ANY_TAG};
use opal::process::Name;

/// Whom a rank waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// No one peer, as in a wait for several requests.
    Anyone,
    /// The rank with this number in the communicator or the window.
    Rank(i32),
    /// The process with this name.
    Process(u64),
}

/// What the awaited peer has to do to end the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// There is nothing to add to the call's name.
    None,
    /// The peer must send or receive a message with this MPI tag.
    Tag(i32),
    /// The peer must do its part in the collective with this number, among those that rsamsh has done on the
    /// communicator.
    Collective(u64),
    /// The peer must make its fence, post or complete with this number on the window.
    Epoch(u64),
}

/// Why a rank waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    /// The MPI call, or the kind of call where rsamsh is not told which.
    pub call: &'static str,
    /// The context id of the communicator, or of the one that the window was made on.
    pub communicator: Option<u32>,
    /// The peer that can end the wait.
    pub peer: Awaited,
    /// What that peer has to do.
    pub detail: Detail,
}

impl Reason {
    /// A reason that names only the call, for a wait with no single peer.
    pub const fn of(call: &'static str) -> Self {
        Self { call, communicator: None, peer: Awaited::Anyone, detail: Detail::None }
    }

    /// The reason of a send, a receive or a probe. `rank` and `tag` may be MPI's wildcards.
    #[inline(always)]
    pub fn of_message(call: &'static str, context: u32, rank: i32, tag: i32) -> Self {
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
