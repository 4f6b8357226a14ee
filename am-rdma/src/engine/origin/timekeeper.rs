//! Timing the transfers to one target, each in the race for its direction and size.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shm::Direction;

use super::agreement::Agreement;
use super::race::{Entry, Race, Way};
use crate::engine::wire::Ticket;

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
pub struct Timekeeper {
    /// One for each direction and power of two that has been used.
    races: Vec<((Direction, u32), Race)>,
    timed: VecDeque<Timed>,
    last_finish: Option<Instant>,
    agreement: Agreement,
}

impl Timekeeper {
    /// Says which way a transfer is to go, and times it unless that is the peer's choice. `trade` is
    /// [`Shortcut::trade_notice`](crate::engine::Shortcut::trade_notice).
    pub fn enter_race(
        &mut self,
        ticket: Ticket,
        direction: Direction,
        bytes: usize,
        trade: impl FnOnce(u64) -> Option<u64>,
    ) -> Way {
        let class = (direction, bytes.min(LAST_CLASS).ilog2());
        let race = self.races.iter().position(|(known, _)| *known == class).unwrap_or_else(|| {
            let guess = if bytes > FIRST_GUESS { Way::Direct } else { Way::Overlapped };
            self.races.push((class, Race::new(guess, bytes)));
            self.races.len() - 1
        });
        let entry = self.races[race].1.enter();
        if let Some(way) = self.agreement.peers_way(class, entry.way, trade) {
            return way;
        }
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

#[cfg(test)]
mod tests {
    use super::super::agreement::NOTICE_LIFE;
    use super::*;

    #[test]
    fn a_seniors_way_overrules_a_juniors_first_guess() {
        let (ticket, mut notice) = (Ticket { slot: 0, generation: 0 }, 0);
        let (mut senior, mut junior) = (Timekeeper::default(), Timekeeper::default());
        let post = |own| {
            notice = own;
            None
        };
        // The two lengths are in one class, and their first guesses differ.
        assert_eq!(senior.enter_race(ticket, Direction::Read, FIRST_GUESS + 1, post), Way::Direct);
        let mut way =
            |direction| junior.enter_race(ticket, direction, FIRST_GUESS, |_| Some(notice));
        assert_eq!([way(Direction::Read), way(Direction::Write)], [Way::Direct, Way::Overlapped]);
        assert_eq!((0..NOTICE_LIFE).map(|_| way(Direction::Read)).last(), Some(Way::Overlapped));
    }
}
