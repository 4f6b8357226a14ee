//! Words what one rank waits for.

use std::fmt;
use std::time::Duration;

use crate::graph::Graph;
use crate::look::{Picture, State};
use crate::ranks::Ranks;
use crate::record::{Message, Need, Peer, Scope, Stall, Status, Wait, What};

/// How many needs of a wait, and how many unexpected messages, a sentence names. It counts the others.
const MOST_NAMED: usize = 2;

/// A length of time, shown to two or three digits.
pub struct Elapsed(pub Duration);

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0.as_secs() {
            seconds @ ..120 => format!("{seconds} s"),
            seconds @ ..7200 => format!("{} min", seconds / 60),
            seconds => format!("{} h", seconds / 3600),
        })
    }
}

/// How much a sentence tells. The less it does, the more ranks can share it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// It names each peer by its number.
    Full,
    /// It names a single peer by its distance from the waiting rank, as suits a ring or a grid.
    Relative,
    /// It names only the call.
    Call,
}

/// Words the waits of the rank `own`.
pub struct Speaker<'a> {
    pub graph: &'a Graph<'a>,
    pub own: u32,
    pub detail: Detail,
}

/// Joins the first few of `all` by `word`, and counts the rest as further `things`.
fn list(all: &[String], word: &str, things: &str) -> String {
    let (named, rest) = all.split_at(all.len().min(MOST_NAMED));
    let rest = (!rest.is_empty()).then(|| format!("{} more {things}", rest.len()));
    Vec::from_iter(named.iter().cloned().chain(rest)).join(&format!(" {word} "))
}

impl Speaker<'_> {
    fn ranks(&self, ranks: &Ranks) -> String {
        let identity = &self.graph.picture.identity;
        let name = match ranks.iter().next().filter(|_| ranks.0.len() == 1) {
            Some(rank) if rank == self.own => "itself".to_owned(),
            Some(rank) if self.detail == Detail::Relative => {
                let after = (rank + identity.size - self.own) % identity.size;
                match (after, identity.size - after) {
                    (1, _) => "the next rank".to_owned(),
                    (_, 1) => "the previous rank".to_owned(),
                    (after, before) if after <= before => format!("the rank {after} further on"),
                    (_, before) => format!("the rank {before} further back"),
                }
            }
            _ => ranks.to_string(),
        };
        if ranks.is_empty() || ranks.iter().any(|rank| self.graph.picture.ranks.contains_key(&rank))
        {
            name
        } else if ranks.iter().any(|rank| identity.on_host.has(rank)) {
            format!("{name} (without rsamsh)")
        } else {
            format!("{name} (on another host)")
        }
    }

    fn peer(&self, peer: Peer) -> String {
        match peer {
            Peer::Any => "any rank".to_owned(),
            Peer::Stranger(there) => format!("rank {there} of another job"),
            Peer::Rank(rank, there) if rank == there || self.detail == Detail::Relative => {
                self.ranks(&Ranks::one(rank))
            }
            Peer::Rank(rank, there) => {
                format!("{} ({there} in the communicator)", self.ranks(&Ranks::one(rank)))
            }
        }
    }

    fn need(&self, wait: &Wait, need: &Need) -> String {
        let blamed = self.graph.blamed(self.own, wait, need);
        let peers = match (blamed.is_empty(), need.has_strangers) {
            (true, true) => "another job".to_owned(),
            (true, false) => "the other ranks".to_owned(),
            _ => self.ranks(&blamed),
        };
        match &need.what {
            What::Send(Message { scope, peer, tag }) => {
                format!("{} to receive {} on {}", self.peer(*peer), tag_of(*tag), scope.name)
            }
            What::Receive(Message { scope, peer, tag }) => {
                format!("{} from {} on {}", tag_of(*tag), self.peer(*peer), scope.name)
            }
            What::Collective { scope, request: Some((_, name)), .. } if !name.0.is_empty() => {
                format!("{peers} to take part in {name} on {}", scope.name)
            }
            What::Collective { scope, .. } => {
                format!("{peers} to arrive on {}{}", scope.name, self.elsewhere(scope, &blamed))
            }
            What::Lock { scope, target } => {
                let lock = format!("the lock of rank {target} on {}", scope.name);
                if blamed.is_empty() {
                    return lock;
                }
                format!("{lock}, which {peers} {}", blamed.pick("holds", "hold"))
            }
            What::Post(scope) => format!("{peers} to call MPI_Win_post on {}", scope.name),
            What::Complete(scope) => format!("{peers} to call MPI_Win_complete on {}", scope.name),
            What::Answer if blamed.is_empty() => {
                "another rank to finish with the memory".to_owned()
            }
            What::Answer => format!("an answer from {peers}"),
            What::Finalize => format!("{peers} to call it too"),
            What::Network => "a message to or from another host".to_owned(),
            What::Other => "a request that is no message, such as one for a file".to_owned(),
        }
    }

    /// Names those of the `missing` ranks that are in another collective on the same `scope`.
    fn elsewhere(&self, scope: &Scope, missing: &Ranks) -> String {
        let call_of = |rank| {
            self.graph.picture.stall(rank)?.waits.iter().find_map(|wait| {
                wait.needs.iter().find_map(|need| match &need.what {
                    What::Collective { scope: theirs, request, .. } if theirs.id == scope.id => {
                        let started = request.iter().find(|(_, name)| !name.0.is_empty());
                        Some(started.map_or(&wait.call, |(_, name)| name))
                    }
                    _ => None,
                })
            })
        };
        missing.iter().find_map(call_of).map_or_else(String::new, |call| {
            let ranks = missing.only(|rank| call_of(rank) == Some(call));
            format!(", but {} {} in {call} there", self.ranks(&ranks), ranks.pick("is", "are"))
        })
    }

    /// Names the messages that have come and that the wait does not take, those from the awaited ranks first.
    fn unexpected(&self, stall: &Stall, wait: &Wait) -> String {
        let receives = Vec::from_iter(wait.needs.iter().filter_map(|need| match &need.what {
            What::Receive(message) => Some(message),
            _ => None,
        }));
        let mut all = Vec::from_iter(&stall.unexpected);
        all.sort_by_key(|message| !receives.iter().any(|receive| receive.peer == message.peer));
        let Some(Message { scope, peer, tag }) = all.first() else { return String::new() };
        let is_same_scope = receives.iter().any(|receive| receive.scope == *scope);
        let scope = if is_same_scope { String::new() } else { format!(" on {}", scope.name) };
        let others = if all.len() > 1 { ", among others" } else { "" };
        format!(
            "; a message from {} with {}{scope} is waiting{others}",
            self.peer(*peer),
            tag_of(*tag)
        )
    }

    /// What follows "has waited 42 s" in the sentence on `wait`.
    pub fn wait(&self, stall: &Stall, wait: &Wait) -> String {
        let mut text = format!("in {}", wait.call);
        if self.detail == Detail::Call {
            return text;
        }
        let mut needs = Vec::from_iter(wait.needs.iter().map(|need| self.need(wait, need)));
        needs.dedup();
        if !needs.is_empty() {
            let word = if wait.needs_any { "or" } else { "and" };
            text += &format!(" for {}", list(&needs, word, "requests"));
        }
        text += &self.unexpected(stall, wait);
        if stall.threads > stall.waits.len() {
            text += "; another of its threads could still call MPI";
        }
        text
    }
}

fn tag_of(tag: Option<i32>) -> String {
    tag.map_or_else(|| "any tag".to_owned(), |tag| format!("tag {tag}"))
}

/// What follows "has waited" in a rank's own sentence on its `wait`, for which it knows nothing of the others.
pub fn describe_wait(Status { identity, stall }: &Status, wait: &Wait) -> String {
    let ranks = identity.neighbours.iter().map(|rank| (rank, State::Communicating)).collect();
    let picture = Picture { identity: identity.clone(), ranks, ..Picture::default() };
    let (graph, wait) = (&Graph::new(&picture), &Wait { blocks: false, ..wait.clone() });
    Speaker { graph, own: identity.rank, detail: Detail::Full }.wait(stall, wait)
}
