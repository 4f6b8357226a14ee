//! Choosing how a large transfer moves.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use config::{Settings, SingleCopy};
use shm::Direction;

use super::race::{Entry, Race, Way};
use crate::chunks::Chunks;
use crate::wire::Ticket;

const PAGE: usize = 4096;
/// Until both ways have been timed, longer transfers than this go directly.
const FIRST_GUESS: usize = 2 << 20;
const SLOW_BYTES_PER_NANOSECOND: usize = 4;
/// Transfers from this length on share one race, as no cache holds them.
const LAST_CLASS: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One side copies into the channel while the other copies out.
    Messages,
    /// Like `Messages`, but the origin of the get takes over if the target falls silent.
    Stream,
    /// Both sides copy directly, as far as each can.
    Split,
    /// The origin copies directly.
    Alone,
}

/// A transfer that is being timed.
struct Timed {
    ticket: Ticket,
    race: usize,
    entry: Entry,
    bytes: usize,
    began: Instant,
}

/// What an origin has learnt about one target.
#[derive(Default)]
pub struct Knowledge {
    /// By the direction in which the origin would copy.
    target_is_unable: [bool; 2],
    /// One for each direction and power of two that has been used.
    races: Vec<((Direction, u32), Race)>,
    timed: VecDeque<Timed>,
    last_finish: Option<Instant>,
}

impl Knowledge {
    pub fn note_unable(&mut self, direction: Direction) {
        self.target_is_unable[direction as usize] = true;
    }

    fn enter_race(&mut self, ticket: Ticket, direction: Direction, bytes: usize) -> Way {
        let class = (direction, bytes.min(LAST_CLASS).ilog2());
        let race = self.races.iter().position(|(known, _)| *known == class).unwrap_or_else(|| {
            let guess = if bytes > FIRST_GUESS { Way::Direct } else { Way::Overlapped };
            self.races.push((class, Race::new(guess, bytes)));
            self.races.len() - 1
        });
        let entry = self.races[race].1.enter();
        self.timed.push_back(Timed { ticket, race, entry, bytes, began: Instant::now() });
        entry.way
    }

    #[inline(always)]
    pub fn note_completion(&mut self, ticket: Ticket) {
        if !self.timed.is_empty() {
            self.stop_clock(ticket);
        }
    }

    #[inline(never)]
    fn stop_clock(&mut self, ticket: Ticket) {
        let at = self.timed.iter().position(|timed| timed.ticket == ticket);
        let Some(timed) = at.and_then(|at| self.timed.remove(at)) else { return };
        // The time from one completion to the next leaves out a wait behind another transfer, and takes
        // in what a way costs afterwards: helping the peer, or fetching data from its cache. Beyond
        // what that can explain, a pause is the program's own.
        let now = Instant::now();
        let longest_pause = Duration::from_nanos((timed.bytes / SLOW_BYTES_PER_NANOSECOND) as u64);
        let since_last = self.last_finish.replace(now).map_or(Duration::MAX, |last| now - last);
        let time = since_last.min(now - timed.began + longest_pause);
        self.races[timed.race].1.finish(timed.entry, timed.bytes, time);
    }
}

pub struct Policy {
    mode: SingleCopy,
    pub direct_min: usize,
    overlap_max: usize,
    direct_chunk: usize,
    pub chunks: Chunks,
    pub patience: Duration,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: settings.single_copy,
            direct_min: settings.single_copy_min,
            overlap_max: settings.overlap_max,
            direct_chunk: settings.single_copy_chunk,
            chunks: Chunks::new(settings),
            patience: settings.patience,
        }
    }

    /// Whether an operation is one request and needs no planning.
    #[inline(always)]
    pub fn is_short(&self, len: usize) -> bool {
        len <= self.chunks.size(0) && len < self.direct_min
    }

    /// The method for a transfer, given whether the origin itself can copy in `direction`.
    pub fn choose(
        &self,
        target: &mut Knowledge,
        ticket: Ticket,
        direction: Direction,
        len: usize,
        can_copy: bool,
    ) -> Method {
        let targets_call = match direction {
            Direction::Read => SingleCopy::Put,
            Direction::Write => SingleCopy::Get,
        };
        let target_may = [SingleCopy::Auto, targets_call].contains(&self.mode)
            && !target.target_is_unable[direction as usize];
        let direct = match (can_copy, target_may) {
            (_, true) => Method::Split,
            (true, false) => Method::Alone,
            (false, false) => return Method::Messages,
        };
        let is_open = self.mode == SingleCopy::Auto && len <= self.overlap_max;
        if !is_open || target.enter_race(ticket, direction, len) == Way::Direct {
            direct
        } else if direction == Direction::Read && can_copy {
            Method::Stream
        } else {
            Method::Messages
        }
    }

    /// How much of a transfer to claim at a time: equal chunks, and an even number of them.
    pub fn direct_chunk(&self, len: usize) -> usize {
        len.div_ceil(len.div_ceil(self.direct_chunk).next_multiple_of(2)).next_multiple_of(PAGE)
    }
}
