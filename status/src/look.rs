//! Finds out what each rank of a job is doing, from two looks at its status.
//!
//! A rank renews its note while it waits, and does nothing when the wait ends. So a wait counts only if it has been
//! renewed since the first look.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::file::Place;
use crate::process::Activity;
use crate::record::{Identity, Stall, Status};

/// How long a rank waits before it says so. A program that runs well seldom waits this long, and so pays nothing.
pub const FIRST_NOTE: Duration = Duration::from_secs(1);
/// How often it then renews the note.
pub const NOTE_PERIOD: Duration = Duration::from_millis(500);
/// A note that is older than this is unlikely to be renewed, even by a rank that is short of a core.
const STALE: Duration = Duration::from_secs(2);

/// One look at one rank.
#[derive(Clone)]
pub struct Sighting {
    /// Where the rank's file is.
    pub place: Place,
    /// What it held.
    pub status: Status,
    polls: Option<u64>,
    activity: Activity,
}

impl Sighting {
    /// Returns `None` if the rank has ended.
    pub fn of(place: Place) -> Option<Self> {
        let (status, activity) = (place.read().ok()?, place.process.activity()?);
        Some(Self { place, polls: place.polls(&status), status, activity })
    }

    /// Whether some thread has lately been in a long wait, and may still be.
    pub fn may_be_waiting(&self) -> bool {
        let now = shm::coarse_time();
        !self.activity.is_stopped && self.status.stall.waits.iter().any(|it| it.seen + STALE > now)
    }
}

/// One look at the ranks of a job on this host.
pub struct Look {
    /// When the first rank was looked at.
    pub time: Duration,
    /// The ranks that were found.
    pub ranks: BTreeMap<u32, Sighting>,
}

/// What a rank is doing.
#[derive(Clone, Debug)]
pub enum State {
    /// It has been in these waits for over [`FIRST_NOTE`].
    Waiting(Stall),
    /// It makes MPI calls, none of which takes long.
    Communicating,
    /// It runs outside MPI.
    Computing,
    /// It sleeps outside MPI, or is in a system call.
    Asleep,
    /// A signal or a debugger has stopped it.
    Stopped,
    /// It is in `MPI_Init`.
    Starting,
    /// Another rank has seen it die.
    Dead,
    /// Its status file is gone.
    Ended,
}

/// The state of each rank of a job that runs rsamsh on this host.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    /// That of one of the ranks.
    pub identity: Identity,
    /// When the picture was begun. Every wait in it was still going on after that.
    pub time: Duration,
    /// The states by rank.
    pub ranks: BTreeMap<u32, State>,
}

impl Look {
    /// Looks at the ranks of `job` in `places`, and leaves out those that have ended.
    pub fn at(job: u64, places: impl Iterator<Item = Place>) -> Self {
        let time = shm::coarse_time();
        let ranks = places.filter_map(Sighting::of).filter(|it| it.status.identity.job == job);
        Self { time, ranks: ranks.map(|it| (it.status.identity.rank, it)).collect() }
    }

    /// Whether every rank that seems to be waiting has renewed its note since the look `first`.
    pub fn is_settled_since(&self, first: &Self) -> bool {
        let mut waiting = self.ranks.values().filter(|it| it.may_be_waiting());
        waiting.all(|it| it.status.stall.waits.iter().all(|wait| wait.seen > first.time))
    }

    /// What the ranks have done between the look `first` and this one.
    pub fn since(&self, first: &Self) -> Picture {
        let all = self.ranks.values().chain(first.ranks.values());
        let fullest = all.clone().map(|it| &it.status.identity).max_by_key(|it| it.on_host.0.len());
        let identity = fullest.cloned().unwrap_or_default();
        let mut ranks =
            BTreeMap::from_iter(identity.neighbours.iter().map(|it| (it, State::Ended)));
        ranks.extend(all.flat_map(|it| it.status.stall.lost.iter()).map(|it| (it, State::Dead)));
        for (rank, now) in &self.ranks {
            ranks.insert(*rank, state(first.ranks.get(rank).unwrap_or(now), now, first.time));
        }
        Picture { identity, time: first.time, ranks }
    }
}

fn state(before: &Sighting, now: &Sighting, time: Duration) -> State {
    let mut stall = now.status.stall.clone();
    stall.waits.retain(|wait| wait.seen > time);
    let [earlier, later] = [before.activity, now.activity];
    if later.is_stopped {
        State::Stopped
    } else if !stall.waits.is_empty() {
        State::Waiting(stall)
    } else if now.status.identity.on_host.is_empty() {
        State::Starting
    } else if before.polls != now.polls {
        State::Communicating
    } else if (earlier.is_runnable && later.is_runnable) || later.user_time > earlier.user_time + 1
    {
        State::Computing
    } else {
        State::Asleep
    }
}

impl Picture {
    /// The waits of `rank`, if it is waiting.
    pub fn stall(&self, rank: u32) -> Option<&Stall> {
        if let State::Waiting(stall) = self.ranks.get(&rank)? { Some(stall) } else { None }
    }

    /// The waiting ranks.
    pub fn stalls(&self) -> impl Iterator<Item = (u32, &Stall)> {
        self.ranks.keys().filter_map(|rank| Some((*rank, self.stall(*rank)?)))
    }
}
