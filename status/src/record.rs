//! What a rank says about itself. It names ranks by their numbers in `MPI_COMM_WORLD`, and gives times by
//! [`shm::coarse_time`]. It holds no data of any message. A change needs a new version in `file.rs`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ranks::Ranks;
use crate::text::Text;

/// All that a rank has published.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Who the rank is.
    pub identity: Identity,
    /// The rank's last long waits, which stay here after they have ended.
    pub stall: Stall,
}

/// The facts about a rank that stay the same once MPI has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// A number that all ranks of the job on this host have, and no other process.
    pub job: u64,
    /// The rank's own number.
    pub rank: u32,
    /// The number of ranks on all hosts.
    pub size: u32,
    /// When the rank started MPI.
    pub started: Duration,
    /// The job's ranks on this host. It is empty until the ranks have found each other.
    pub on_host: Ranks,
    /// Those of them that this rank reaches through rsamsh.
    pub neighbours: Ranks,
    /// The descriptor and the offset of the rank's count of polls.
    pub polls: (i32, u64),
}

/// The state of a rank of which some thread has long been waiting.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stall {
    /// One wait for each such thread.
    pub waits: Vec<Wait>,
    /// How many of the program's threads could make an MPI call, or are in one.
    pub threads: usize,
    /// When something last moved through rsamsh.
    pub quiet_since: Duration,
    /// The sends, receives and collectives that the rank has started, and that have not ended.
    pub underway: Vec<Need>,
    /// The oldest of the program's messages that have come, and that no receive has taken.
    pub unexpected: Vec<Message>,
    /// The ranks that this one has seen die.
    pub lost: Ranks,
}

impl Stall {
    /// Since when all its waits have been going on, with nothing moving.
    pub fn stuck_since(&self) -> Duration {
        self.waits.iter().map(|wait| wait.since).fold(self.quiet_since, Ord::max)
    }
}

/// One thread's wait.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    /// The MPI function that the thread is in.
    pub call: Text,
    /// When the wait began.
    pub since: Duration,
    /// When the thread was last in it.
    pub seen: Duration,
    /// What the thread waits for.
    pub needs: Vec<Need>,
    /// Any one of `needs` ends the wait.
    pub needs_any: bool,
    /// The call cannot return before its needs are met, and those are all known. A call that only tests can.
    pub blocks: bool,
}

/// Something that a rank waits for, and who can bring it about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    /// What must happen.
    pub what: What,
    /// For a receive from any source, the ranks of which one must act. Otherwise all must.
    pub peers: Ranks,
    /// A process of another job is among the peers.
    pub has_strangers: bool,
}

/// The kinds of [`Need`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum What {
    /// The peer must receive this message.
    Send(Message),
    /// The peer must send such a message.
    Receive(Message),
    /// The peers must take part in a collective or a fence.
    Collective {
        /// The communicator or the window.
        scope: Scope,
        /// The member whose step is awaited now, if there is just one.
        awaited: Option<u32>,
        /// For a request, the number of its channel and the name of its collective.
        request: Option<(u32, Text)>,
    },
    /// The peers hold the lock of the rank `target`, and must release it.
    Lock {
        /// The window.
        scope: Scope,
        /// The rank whose lock it is.
        target: u32,
    },
    /// The peer must call `MPI_Win_post` on this window.
    Post(Scope),
    /// The peers must call `MPI_Win_complete` on this window.
    Complete(Scope),
    /// The peer must answer, which it can do outside MPI too.
    Answer,
    /// The peers must call `MPI_Finalize`.
    Finalize,
    /// A request of a network's PML must end, and that does not tell for whom it is.
    Network,
    /// A request must end that no rank stands behind, as for a file.
    Other,
}

/// The envelope of a message, or of a receive with its wildcards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// The communicator.
    pub scope: Scope,
    /// The other end.
    pub peer: Peer,
    /// It is `None` for `MPI_ANY_TAG`.
    pub tag: Option<i32>,
}

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Peer {
    /// `MPI_ANY_SOURCE`.
    Any,
    /// A rank of this job, and its number in the communicator.
    Rank(u32, u32),
    /// A process of another job, with its number in the communicator.
    Stranger(u32),
}

/// A communicator or a window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// A number that all members have for it, and for no other.
    pub id: u64,
    /// What a sentence calls it.
    pub name: Text,
}

impl Need {
    /// A need that names no peer.
    pub fn of(what: What) -> Self {
        Self { what, peers: Ranks::default(), has_strangers: false }
    }
}
