//! What an origin has learnt about one target, and the timing that it learns from.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shm::Direction;

use super::race::{Entry, Race, Way};
use crate::wire::Ticket;

/// Until both ways have been timed, longer transfers than this go directly.
const FIRST_GUESS: usize = 2 << 20;
const SLOW_BYTES_PER_NANOSECOND: usize = 4;
/// Transfers from this length on share one race, as no cache holds them.
const LAST_CLASS: usize = 32 << 20;

/// A transfer that is being timed.
struct Timed {
    ticket: Ticket,
    race: usize,
    entry: Entry,
    bytes: usize,
    began: Instant,
}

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

    pub fn is_unable(&self, direction: Direction) -> bool {
        self.target_is_unable[direction as usize]
    }

    /// Starts to time a transfer, and says which way it is to go.
    pub fn enter_race(&mut self, ticket: Ticket, direction: Direction, bytes: usize) -> Way {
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
