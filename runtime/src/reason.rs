//! Why a rank waits, as data that costs a short wait next to nothing. `needs.rs` spells it out for one that lasts.

use opal::pml::call::Envelope;
use opal::process::Name;
use opal::requests::Requests;

/// What a rank waits for. A communicator that it names must live as long as the wait.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// Something that the rank has under way.
    Unknown,
    /// The other end of a send, a receive or a probe.
    Message(Envelope),
    /// A step of a blocking collective.
    Collective {
        /// The context id of its communicator.
        context: u32,
        /// The member whose step it is, or `None` for any.
        rank: Option<u32>,
    },
    /// The end of requests.
    Requests(Requests),
    /// An answer that this process can give outside MPI too.
    Answer(Name),
}

/// Why a rank waits.
#[derive(Clone, Copy)]
pub struct Reason {
    /// The MPI call or the kind of call, for when the stack does not show which function the program has called.
    pub call: &'static str,
    /// What would end the wait.
    pub awaited: Awaited,
}

impl Reason {
    /// A reason that names only the call.
    pub const fn of(call: &'static str) -> Self {
        Self { call, awaited: Awaited::Unknown }
    }

    /// The reason of a send, a receive or a probe.
    #[inline(always)]
    pub fn of_message(call: &'static str, envelope: Envelope) -> Self {
        Self { call, awaited: Awaited::Message(envelope) }
    }
}
