//! Puts what a rank waits for in the terms of its status: ranks of `MPI_COMM_WORLD`, and objects by their names.
#![allow(unsafe_code)]

use std::hash::{Hash, Hasher};

use opal::communicator::{Communicator, Side};
use opal::pml::call::{ANY_SOURCE, ANY_TAG, Envelope};
use opal::process::{Name, Proc};
use opal::requests::{self, Requests};
use rustc_hash::FxHasher;
use status::{Message, Need, Peer, Scope, Text, What};

use crate::reason::Awaited;

/// A wait for more requests than this is described by the first ones.
const MOST_REQUESTS: usize = 512;

/// The need for `what` to be done by the processes `peers`.
pub fn need(what: What, peers: impl IntoIterator<Item = Name>) -> Need {
    let (own, mut need) = (Proc::own().name(), Need::of(what));
    for peer in peers {
        match peer.rank_beside(own) {
            Some(rank) => _ = need.peers.0.insert(rank),
            None => need.has_strangers = true,
        }
    }
    need
}

/// The scope that all members know by `key`. `name` is the one that the program has given it, and `unnamed` what to call
/// it otherwise.
pub fn scope(key: impl Hash, name: Option<String>, unnamed: impl FnOnce() -> String) -> Scope {
    let mut hasher = FxHasher::default();
    key.hash(&mut hasher);
    let is_predefined = |name: &str| ["MPI_COMM_WORLD", "MPI_COMM_SELF"].contains(&name);
    let name = name.map(|name| if is_predefined(&name) { name } else { format!("\"{name}\"") });
    Scope { id: hasher.finish(), name: Text(name.unwrap_or_else(unnamed)) }
}

fn members(communicator: Communicator) -> impl Iterator<Item = Name> {
    communicator.members(Side::Local).chain(communicator.members(Side::Remote))
}

/// Communicators that are split from one have the same context id, and differ in their lowest member.
fn scope_of(communicator: Communicator) -> Scope {
    let id = communicator.extended_id().ok_or(communicator.context());
    let key = (id, members(communicator).map(|name| name.0).min());
    scope(key, communicator.name(), || format!("communicator {}", communicator.context()))
}

/// The need of a collective on `communicator` that now awaits the step of `rank`. For `request`, see
/// [`What::Collective`].
pub fn of_collective(
    communicator: Communicator,
    rank: Option<usize>,
    request: Option<(u32, Text)>,
) -> Need {
    let awaited =
        rank.and_then(|rank| communicator.peer(rank as i32)?.rank_beside(Proc::own().name()));
    need(
        What::Collective { scope: scope_of(communicator), awaited, request },
        members(communicator),
    )
}

/// The need of a send, a receive or a probe, whose communicator the caller must keep from being destroyed. One with a
/// tag of Open MPI's own is a step of a collective.
pub fn of_message(Envelope { context, rank, tag, is_send }: Envelope) -> Need {
    // SAFETY: a call or a request keeps its communicator alive, and the PML's lock keeps its queues' from being destroyed.
    let Some(communicator) = (unsafe { Communicator::at(context) }) else {
        return Need::of(What::Other);
    };
    if tag < ANY_TAG {
        return of_collective(communicator, rank.try_into().ok(), None);
    }
    let name = communicator.peer(rank);
    let peer = match name.map(|name| name.rank_beside(Proc::own().name())) {
        Some(Some(in_world)) => Peer::Rank(in_world, rank as u32),
        Some(None) => Peer::Stranger(rank as u32),
        None => Peer::Any,
    };
    let message =
        Message { scope: scope_of(communicator), peer, tag: (tag != ANY_TAG).then_some(tag) };
    let what = if is_send { What::Send(message) } else { What::Receive(message) };
    if rank == ANY_SOURCE {
        need(what, communicator.members(Side::Remote))
    } else {
        need(what, name)
    }
}

/// What a wait needs.
#[derive(Default)]
pub(crate) struct Needs {
    pub all: Vec<Need>,
    pub needs_any: bool,
    /// Nothing else can end the wait.
    pub are_known: bool,
}

/// What a rank knows, beside a wait itself, to say what that needs.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances<'a> {
    pub underway: &'a [Need],
    /// Messages of the inner PML may move without rsamsh seeing it.
    pub has_other_transport: bool,
}

impl Circumstances<'_> {
    pub fn needs_of(self, awaited: Awaited) -> Needs {
        match awaited {
            Awaited::Unknown => {
                Needs { all: self.underway.to_vec(), needs_any: true, are_known: false }
            }
            Awaited::Message(envelope) => Needs::one(of_message(envelope)),
            Awaited::Collective { context, rank } => {
                // SAFETY: the blocking collective keeps its communicator alive.
                let communicator = unsafe { Communicator::at(context) };
                let need = |it| of_collective(it, rank.map(|rank| rank as usize), None);
                Needs::one(communicator.map_or(Need::of(What::Other), need))
            }
            Awaited::Requests(requests) => self.of_requests(requests),
            Awaited::Answer(name) => Needs::one(need(What::Answer, [name])),
        }
    }

    /// The needs of a message that the inner PML carries.
    pub fn of_inner(self, envelope: Option<Envelope>) -> Needs {
        let unread = Need::of(if self.has_other_transport { What::Network } else { What::Other });
        Needs {
            are_known: !self.has_other_transport,
            ..Needs::one(envelope.map_or(unread, of_message))
        }
    }

    /// The collectives under way for which `is_wanted` holds, given the communicator and the name.
    fn collectives(self, is_wanted: impl Fn(&Scope, &Text) -> bool) -> Needs {
        let all = Vec::from_iter(self.underway.iter().filter(|need| {
            matches!(&need.what, What::Collective { scope, request: Some((_, name)), .. } if is_wanted(scope, name))
        }).cloned());
        // If there are several, it is not known which is the awaited one.
        Needs { are_known: all.len() == 1, needs_any: true, all }
    }

    fn of_requests(self, requests: Requests) -> Needs {
        let mut needs = Needs { all: Vec::new(), needs_any: requests.needs_any, are_known: true };
        let mut awaited = requests.awaited();
        for one in awaited.by_ref().take(MOST_REQUESTS) {
            let mut more = match one {
                requests::Awaited::Message(envelope) => Needs::one(of_message(envelope)),
                requests::Awaited::InnerMessage(envelope) => self.of_inner(envelope),
                requests::Awaited::Collective(communicator) => {
                    let id = scope_of(communicator).id;
                    self.collectives(|scope, name| scope.id == id && !name.0.is_empty())
                }
                requests::Awaited::Other => Needs::one(Need::of(What::Other)),
            };
            needs.all.append(&mut more.all);
            needs.are_known &= more.are_known;
        }
        needs.are_known &= !(requests.needs_any && awaited.next().is_some());
        needs
    }

    /// The needs of `call`, which polls Open MPI's progress and tells rsamsh nothing else.
    pub fn of_polling(self, call: &str) -> Needs {
        const MAKERS: [&str; 6] = [
            "MPI_Comm_",
            "MPI_Cart_",
            "MPI_Graph_",
            "MPI_Dist_graph_",
            "MPI_Intercomm_",
            "MPI_File_open",
        ];
        if MAKERS.iter().any(|start| call.starts_with(start)) && !call.contains("idup") {
            return self.collectives(|_, name| name.0.is_empty());
        }
        self.needs_of(Awaited::Unknown)
    }
}

impl Needs {
    pub fn one(need: Need) -> Self {
        Self { all: vec![need], needs_any: false, are_known: true }
    }
}
