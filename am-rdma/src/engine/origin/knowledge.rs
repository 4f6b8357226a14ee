//! What an origin has learnt about one target, and the timing that it learns from.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shm::Direction;

use super::race::{Entry, Race, Way};
use crate::engine::wire::Ticket;

/// Until both ways have been timed, longer transfers than this go directly.
const FIRST_GUESS: usize = 2 << 20;
/// For how many of our transfers a notice from the peer holds.
const NOTICE_LIFE: u64 = 16;
/// After this many offers that nobody took up, so many transfers go without.
const UNHELPED_OFFERS: u32 = 4;
const UNOFFERED: u32 = 32;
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
    /// How many transfers have been raced.
    raced: u64,
    /// The last notice from the peer, and the value of `raced` when it was new.
    notice: (u64, u64),
    /// Offers in a row that the target has not taken up, and how many transfers now go without one.
    unhelped: u32,
    unoffered: u32,
}

impl Knowledge {
    pub fn note_unable(&mut self, direction: Direction) {
        self.target_is_unable[direction as usize] = true;
    }

    /// Notes whether the target joined in a direct copy that it was offered.
    pub fn note_help(&mut self, was_helped: bool) {
        self.unhelped = if was_helped { 0 } else { self.unhelped.saturating_add(1) };
        self.unoffered = if self.unhelped >= UNHELPED_OFFERS { UNOFFERED } else { 0 };
    }

    /// Whether to offer the next direct copy. A target that is always busy is asked only now and then.
    pub fn is_worth_offering(&mut self) -> bool {
        let left = self.unoffered;
        self.unoffered = left.saturating_sub(1);
        left == 0
    }

    pub fn is_unable(&self, direction: Direction) -> bool {
        self.target_is_unable[direction as usize]
    }

    /// Starts to time a transfer, and says which way it is to go.
    ///
    /// When two ranks exchange data, a way can be slower for either alone and faster for both. So while
    /// they move like transfers, one goes the way that the other has posted through `trade`.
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
        self.raced += 1;
        let subject = u64::from(class.1) << 1 | direction as u64;
        if let Some(notice) = trade(self.raced << 8 | subject << 1 | entry.way as u64) {
            if notice != self.notice.0 {
                self.notice = (notice, self.raced);
            }
            if (notice & 0xff) >> 1 == subject && self.raced - self.notice.1 < NOTICE_LIFE {
                return if notice & 1 == Way::Direct as u64 {
                    Way::Direct
                } else {
                    Way::Overlapped
                };
            }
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
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_target_that_never_helps_is_asked_rarely_until_it_does() {
        let mut target = Knowledge::default();
        let mut offers = |helps| {
            (0..330)
                .filter(|_| {
                    target.is_worth_offering() && {
                        target.note_help(helps);
                        true
                    }
                })
                .count()
        };
        assert_eq!(offers(false), 13);
        assert!(offers(true) > 297);
    }

    #[test]
    fn a_junior_follows_its_senior_only_while_that_moves_like_transfers() {
        let (ticket, notice) = (Ticket { slot: 0, generation: 0 }, Cell::new(0));
        let (mut senior, mut junior) = (Knowledge::default(), Knowledge::default());
        let post = |own| {
            notice.set(own);
            None
        };
        // The two lengths are in one class, and their first guesses differ.
        assert_eq!(senior.enter_race(ticket, Direction::Read, FIRST_GUESS + 1, post), Way::Direct);
        let mut way =
            |direction| junior.enter_race(ticket, direction, FIRST_GUESS, |_| Some(notice.get()));
        assert_eq!([way(Direction::Read), way(Direction::Write)], [Way::Direct, Way::Overlapped]);
        assert_eq!((0..NOTICE_LIFE).map(|_| way(Direction::Read)).last(), Some(Way::Overlapped));
    }
}
