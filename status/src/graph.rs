//! Works out who waits for whom, and which ranks can never go on.
//!
//! A need has two sets of peers. Those that it is *blamed* on are named to the user, such as all that are missing from a
//! barrier. Those that it *hinges* on are certain to be needed, and only they serve to prove a deadlock.

use std::collections::{BTreeMap, BTreeSet};

use crate::look::{FIRST_NOTE, Picture};
use crate::ranks::Ranks;
use crate::record::{Message, Need, Peer, Scope, Wait, What};

/// The collectives that a rank may leave before all others have entered, by the starts of their names.
const LEFT_EARLY: [&str; 9] =
    ["Bcast", "Gather", "Scatter", "Scan", "Exscan", "Alltoallv", "Alltoallw", "Neighbor", "File"];

fn waits_for_all(call: &str) -> bool {
    let name = call.trim_start_matches("MPI_").trim_end_matches("_c");
    name != "Reduce" && !LEFT_EARLY.iter().any(|start| name.starts_with(start))
}

/// Tells a collective from all others: its communicator, and either its channel or the blocking call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Meeting {
    Request(u64, u32),
    Call(u64, String),
}

impl Meeting {
    fn of(wait: &Wait, need: &Need) -> Option<Self> {
        let What::Collective { scope: Scope { id, .. }, request, .. } = &need.what else {
            return None;
        };
        Some(match request {
            Some((channel, _)) => Self::Request(*id, *channel),
            None => Self::Call(*id, wait.call.0.clone()),
        })
    }
}

/// The ranks that must act for a need to be met.
struct Hinge {
    ranks: Ranks,
    /// One of them is enough.
    is_any: bool,
}

pub struct Graph<'a> {
    pub picture: &'a Picture,
    /// For each collective, the ranks that are known to be in it, each with the member that it awaits.
    meetings: BTreeMap<Meeting, BTreeMap<u32, Option<u32>>>,
    finalizing: Ranks,
}

impl<'a> Graph<'a> {
    pub fn new(picture: &'a Picture) -> Self {
        let (mut meetings, mut finalizing) =
            (BTreeMap::<_, BTreeMap<_, _>>::new(), Ranks::default());
        for (rank, stall) in picture.stalls() {
            for wait in &stall.waits {
                for need in wait.needs.iter().chain(&stall.underway) {
                    if let What::Collective { awaited, .. } = need.what {
                        Meeting::of(wait, need).map(|meeting| {
                            meetings.entry(meeting).or_default().insert(rank, awaited)
                        });
                    } else if let What::Finalize = need.what {
                        finalizing.0.insert(rank);
                    }
                }
            }
        }
        Self { picture, meetings, finalizing }
    }

    /// Looks up a rank in the collective that `need` is for: `None` unless it is known to be there, and else whom it awaits.
    fn attends(&self, wait: &Wait, need: &Need) -> impl Fn(u32) -> Option<Option<u32>> {
        let present = Meeting::of(wait, need).and_then(|meeting| self.meetings.get(&meeting));
        move |rank| present?.get(&rank).copied()
    }

    fn hinge(&self, own: u32, wait: &Wait, need: &Need) -> Hinge {
        let any_other = || {
            let others = need.peers.only(|rank| rank != own);
            Hinge {
                ranks: if others.is_empty() { need.peers.clone() } else { others },
                is_any: true,
            }
        };
        match need.what {
            What::Receive(Message { peer: Peer::Any, .. }) => any_other(),
            What::Collective { awaited, .. } => {
                // A member that is in the collective does its part as soon as it can, so the search goes on from there.
                let attends = self.attends(wait, need);
                let mut chain = std::iter::successors(awaited, |rank| attends(*rank).flatten())
                    .take(need.peers.0.len());
                let absent = chain.find(|rank| attends(*rank).is_none());
                absent.map_or_else(any_other, |it| Hinge { ranks: Ranks::one(it), is_any: false })
            }
            What::Finalize => {
                Hinge { ranks: need.peers.only(|rank| !self.finalizing.has(rank)), is_any: false }
            }
            _ => Hinge { ranks: need.peers.clone(), is_any: false },
        }
    }

    /// The ranks that a `need` of the rank `own` is blamed on.
    pub fn blamed(&self, own: u32, wait: &Wait, need: &Need) -> Ranks {
        let hinge = self.hinge(own, wait, need);
        let is_for_all = wait.blocks && waits_for_all(&wait.call.0);
        let blamed = match &need.what {
            What::Collective { request, .. }
                if hinge.is_any || (is_for_all && request.as_ref().is_none_or(is_agreement)) =>
            {
                let attends = self.attends(wait, need);
                need.peers.only(|rank| attends(rank).is_none())
            }
            What::Finalize => hinge.ranks,
            _ => return hinge.ranks,
        };
        // Nothing is known of the ranks on other hosts, so they are blamed only if all on this one have arrived.
        let seen = blamed.only(|rank| self.picture.ranks.contains_key(&rank));
        if seen.is_empty() { blamed } else { seen }
    }

    /// For each waiting rank, all ranks that its waits are blamed on.
    pub fn edges(&self) -> BTreeMap<u32, Ranks> {
        let of_wait = |own, wait: &Wait| {
            Vec::from_iter(wait.needs.iter().flat_map(|need| self.blamed(own, wait, need).0))
        };
        let stalls = self.picture.stalls();
        stalls
            .map(|(own, it)| (own, it.waits.iter().flat_map(|it| of_wait(own, it)).collect()))
            .collect()
    }

    /// The ranks that can never go on.
    ///
    /// It starts from those whose every thread blocks, and for which nothing has moved since well before the picture
    /// was begun, so that no message can be on its way. It then takes out, again and again, each rank with a wait
    /// that the ranks outside the set could end.
    pub fn deadlocked(&self) -> Ranks {
        let mut stuck = BTreeMap::new();
        for (own, stall) in self.picture.stalls() {
            if stall.threads <= stall.waits.len()
                && stall.waits.iter().all(|wait| wait.blocks)
                && stall.stuck_since() + FIRST_NOTE / 2 <= self.picture.time
            {
                let hinges = |wait: &'a Wait| {
                    let all = wait.needs.iter().map(|need| (need, self.hinge(own, wait, need)));
                    (wait.needs_any, Vec::from_iter(all))
                };
                stuck.insert(own, Vec::from_iter(stall.waits.iter().map(hinges)));
            }
        }
        let mut set = BTreeSet::from_iter(stuck.keys().copied());
        loop {
            let before = set.len();
            // The sweeps go up and down, so that a long chain of neighbours takes only a few.
            for (own, waits) in stuck.iter().chain(stuck.iter().rev()) {
                let could_be_met = |(need, Hinge { ranks, is_any }): &(&Need, Hinge)| {
                    let is_free = |rank| !set.contains(&rank);
                    matches!(need.what, What::Answer)
                        || if *is_any {
                            need.has_strangers || ranks.is_empty() || ranks.iter().any(is_free)
                        } else {
                            ranks.iter().all(is_free)
                        }
                };
                let could_end = |(needs_any, needs): &(bool, Vec<_>)| {
                    (*needs_any && needs.iter().any(could_be_met)) || needs.iter().all(could_be_met)
                };
                if waits.iter().any(could_end) {
                    set.remove(own);
                }
            }
            if set.len() == before {
                return Ranks(set);
            }
        }
    }
}

/// Whether a collective's request is one by which Open MPI makes a communicator. Those have no name.
fn is_agreement((_, name): &(u32, crate::text::Text)) -> bool {
    name.0.is_empty()
}

/// Some circle of `edges` within `among`, starting with its lowest rank.
pub fn circle(edges: &BTreeMap<u32, Ranks>, among: &Ranks) -> Option<Vec<u32>> {
    let mut left = among.clone();
    let next = |rank: u32, left: &Ranks| edges.get(&rank)?.iter().find(|it| left.has(*it));
    // Ranks from which no edge leads on are on no circle. A walk among the others must come round.
    let mut walk = Vec::new();
    let start = loop {
        let rank = walk.last().copied().or_else(|| left.iter().next())?;
        if walk.is_empty() {
            walk.push(rank);
        }
        match next(rank, &left) {
            Some(next) if walk.contains(&next) => break next,
            Some(next) => walk.push(next),
            None => _ = walk.pop().map(|rank| left.0.remove(&rank)),
        }
    };
    let mut circle = walk.split_off(walk.iter().position(|rank| *rank == start)?);
    let lowest = (0..circle.len()).min_by_key(|at| circle[*at])?;
    circle.rotate_left(lowest);
    Some(circle)
}

impl Picture {
    /// Whether the whole job is on this host, and none of its ranks can ever go on.
    pub fn is_deadlock(&self) -> bool {
        Graph::new(self).deadlocked().0.len() == self.identity.size as usize
    }
}
