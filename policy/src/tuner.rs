//! Chooses how a long put or get goes: pipelined through messages, by single copy, or by DMA.
//!
//! Where both pipelining and single copy are possible, the tuner times them for each peer, direction, size and kind of
//! page. When two ranks exchange data, a protocol can be slower for either alone and faster for both. So one rank of each pair,
//! the leader, posts a notice of each choice, and the other, its follower, goes along.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use config::{Settings, SingleCopy};

use crate::chunks::{Chunks, Flow, PAGE};
use crate::direction::Direction;
use crate::protocols::counts_as_huge;
use crate::sampling::{Pick, Protocol, Sampler};
use crate::tuning;

/// Who copies the bytes of a transfer, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One side copies into messages while the other copies out.
    Messages,
    /// Like `Messages`, but the origin of the get takes over by single copy if the target falls silent.
    Stream,
    /// Both sides claim chunks, and copy them straight between the two memories.
    Split,
    /// The origin copies everything straight between the two memories.
    Alone,
    /// SCIF's DMA engine copies.
    Dma,
}

/// The facts about a put or get for which [`Tuner::has_choice`] holds.
#[derive(Clone, Copy)]
pub struct LongTransfer {
    /// A number that no other transfer under way has, by which [`History::note_completion`] finds it.
    pub id: u64,
    /// The direction in which the origin would copy.
    pub direction: Direction,
    /// The length in bytes.
    pub len: usize,
    /// The target's bytes need no check by the target, so the origin or a device may copy them too.
    pub is_unguarded: bool,
    /// Whether it is one half of an exchange.
    pub flow: Flow,
}

/// How the origin can reach the target's bytes without messages.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// There is no such way.
    None,
    /// The two processes share a kernel.
    Kernel {
        /// The kernel has not refused a single copy in the transfer's direction.
        can_copy: bool,
        /// The target's bytes are mapped in the origin.
        is_mapped: bool,
        /// The target can map the origin's bytes.
        is_mappable: bool,
        /// How many of the target's bytes lie on huge pages. Asking may take a system call.
        huge_bytes: &'a dyn Fn() -> usize,
        /// On the leader, posts a notice and returns `None`. On the follower, returns the last notice, or 0.
        trade_notice: &'a dyn Fn(u64) -> Option<u64>,
    },
    /// The two processes share a DMA engine.
    Dma,
}

/// The transfers that are timed together.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Class {
    direction: Direction,
    /// The base-2 logarithm of their lengths.
    magnitude: u32,
    /// The target's bytes are mapped or lie on huge pages, so that a single copy need not pin each small page.
    is_direct: bool,
}

/// A transfer that is being timed.
struct Timed {
    id: u64,
    /// The index in [`History::samplers`].
    sampler: usize,
    pick: Pick,
    began: Instant,
}

/// What an origin has learnt about one target.
#[derive(Default)]
pub struct History {
    samplers: Vec<(Class, Sampler)>,
    timed: VecDeque<Timed>,
    /// When the last timed transfer ended.
    last_finish: Option<Instant>,
    /// How many transfers have had a choice of protocol. It dates the notices.
    transfers: u64,
    /// The leader's last notice, and the value of `transfers` when that was first seen.
    notice: (u64, u64),
    /// Whether the kernel has refused the target's copies, by the direction in which the origin would copy.
    is_unable: [bool; 2],
    /// How many split transfers in a row the target has copied nothing of.
    unhelped: u32,
    /// How many more transfers the origin copies alone for that reason.
    left_unsplit: u32,
}

/// Makes the choices for one origin, within its parameters.
pub struct Tuner {
    /// The sizes of chunks for the transfers that go as messages.
    pub chunks: Chunks,
    /// Transfers of fewer bytes than this go as messages over any link.
    choice_min: usize,
    settings: Settings,
}

impl Tuner {
    /// A tuner that keeps to these parameters.
    pub fn new(settings: &Settings) -> Self {
        Self {
            chunks: Chunks::new(settings),
            choice_min: settings.single_copy_min.min(settings.scif_dma_min),
            settings: settings.clone(),
        }
    }

    /// Whether a transfer of `len` bytes may go by another method than messages, so that [`Self::choose`] must be asked.
    pub fn has_choice(&self, len: usize) -> bool {
        len >= self.choice_min
    }

    /// Whether an operation of `len` bytes is sure to be a single message, and so may take the fast path.
    pub fn is_short(&self, len: usize) -> bool {
        len <= self.chunks.size(0) && !self.has_choice(len)
    }

    /// How many bytes of a split transfer to claim at a time. The chunks are equal and their number is even, so that
    /// both sides finish together.
    pub fn split_chunk(&self, len: usize) -> usize {
        let chunks = len.div_ceil(self.settings.single_copy_chunk).next_multiple_of(2);
        len.div_ceil(chunks).next_multiple_of(PAGE)
    }

    /// Picks the method for a transfer to the target that `history` is about, and starts to time it if need be.
    pub fn choose(
        &self,
        history: &mut History,
        transfer: LongTransfer,
        access: Access<'_>,
    ) -> Method {
        let (LongTransfer { direction, len, is_unguarded, .. }, settings) =
            (transfer, &self.settings);
        let (can_copy, is_mapped, is_mappable, huge_bytes, trade_notice) = match access {
            Access::Kernel { can_copy, is_mapped, is_mappable, huge_bytes, trade_notice }
                if len >= settings.single_copy_min =>
            {
                (
                    is_mapped || (is_unguarded && can_copy),
                    is_mapped,
                    is_mappable,
                    huge_bytes,
                    trade_notice,
                )
            }
            Access::Dma if is_unguarded && len >= settings.scif_dma_min => return Method::Dma,
            _ => return Method::Messages,
        };
        let target_can_copy = (is_mapped && is_mappable)
            || (direction.reversed().is_allowed_by(settings.single_copy)
                && !history.is_unable[direction as usize]);
        if !can_copy && !target_can_copy {
            return Method::Messages;
        }
        // The origin cannot take over a pipelined put, so at a busy target that needs the service thread.
        let would_finish = direction == Direction::Read || settings.serve_from_thread;
        // Even mapped bytes may gain by a pipeline, since a distant core's cache is slower to read than memory.
        let may_pipeline =
            settings.single_copy == SingleCopy::Auto && len <= settings.overlap_max && would_finish;
        let is_direct = || {
            is_mapped
                || (len >= tuning::PAGE_KIND_MIN && counts_as_huge(huge_bytes() as u64, len as u64))
        };
        if may_pipeline && history.pick(transfer, is_direct(), trade_notice) == Protocol::Pipelined
        {
            let can_take_over = direction == Direction::Read && can_copy;
            return if can_take_over { Method::Stream } else { Method::Messages };
        }
        // In an exchange the target has its own half to copy, and its help would only leave our bytes in its cache.
        if can_copy && matches!(transfer.flow, Flow::Exchange) {
            return Method::Alone;
        }
        // Up to two chunks, asking the target to help is a noticeable part of the time, so it is done only if it pays.
        let is_short = len <= 2 * settings.single_copy_chunk;
        // The target's kernel copy of half would take longer than the origin's `memcpy` of everything.
        let would_lag = is_mapped && !is_mappable;
        let is_split = !(can_copy && is_short) || (!would_lag && history.take_chance_to_split());
        if target_can_copy && is_split { Method::Split } else { Method::Alone }
    }
}

impl History {
    /// The protocol for a transfer. A follower takes its leader's, and otherwise the transfer is timed.
    fn pick(
        &mut self,
        LongTransfer { id, direction, len, .. }: LongTransfer,
        is_direct: bool,
        trade_notice: &dyn Fn(u64) -> Option<u64>,
    ) -> Protocol {
        let class =
            Class { direction, magnitude: len.min(tuning::LAST_SIZE_CLASS).ilog2(), is_direct };
        let known = self.samplers.iter().position(|(known, _)| *known == class);
        let sampler = known.unwrap_or_else(|| {
            let is_pipelined = len <= tuning::PIPELINED_GUESS_MAX && !is_direct;
            let guess = if is_pipelined { Protocol::Pipelined } else { Protocol::SingleCopy };
            let sampler = Sampler::new(guess, len);
            self.samplers.push((class, if is_direct { sampler.trusting_guess() } else { sampler }));
            self.samplers.len() - 1
        });
        let pick = self.samplers[sampler].1.pick(self.timed.is_empty());
        self.leaders_protocol(class, pick.protocol, trade_notice).unwrap_or_else(|| {
            self.timed.push_back(Timed { id, sampler, pick, began: Instant::now() });
            pick.protocol
        })
    }

    /// Stops the clock for the operation `id`, if that is being timed. Short operations come here too, so the usual
    /// case is one test and `len` is not even asked.
    #[inline(always)]
    pub fn note_completion(&mut self, tuner: &Tuner, id: u64, len: impl FnOnce() -> usize) {
        if !self.timed.is_empty() {
            self.stop_clock(tuner, id, len());
        }
    }

    #[inline(never)]
    fn stop_clock(&mut self, tuner: &Tuner, id: u64, len: usize) {
        let at = tuner.has_choice(len).then(|| self.timed.iter().position(|timed| timed.id == id));
        let Some(timed) = at.flatten().and_then(|at| self.timed.remove(at)) else { return };
        // The time from one completion to the next leaves out a wait behind another transfer, and takes in what a
        // protocol costs afterwards: helping the peer, or fetching data from its cache. A pause that is longer than
        // those can explain is the program's own.
        let now = Instant::now();
        let longest_pause =
            Duration::from_nanos((len / tuning::AFTERMATH_BYTES_PER_NANOSECOND) as u64);
        let since_last = self.last_finish.replace(now).map_or(Duration::MAX, |last| now - last);
        let time = since_last.min(now - timed.began + longest_pause);
        self.samplers[timed.sampler].1.note(timed.pick, len, time, self.timed.is_empty());
    }

    /// Notes that the kernel refused the target's part of a split transfer, so that the target is not asked again.
    pub fn note_unable(&mut self, direction: Direction) {
        self.is_unable[direction as usize] = true;
    }

    /// Notes whether the target copied any of a split transfer. One that never does is probably computing.
    pub fn note_help(&mut self, was_helped: bool) {
        self.unhelped = if was_helped { 0 } else { self.unhelped.saturating_add(1) };
        let is_busy = self.unhelped >= tuning::UNHELPED_SPLITS;
        self.left_unsplit = if is_busy { tuning::TRANSFERS_WITHOUT_SPLIT } else { 0 };
    }

    /// Counts a short transfer, and says whether to ask the target to help. A busy target is asked only now and then.
    fn take_chance_to_split(&mut self) -> bool {
        let left = self.left_unsplit;
        self.left_unsplit = left.saturating_sub(1);
        left == 0
    }

    /// On a follower, the protocol that the leader has lately taken for this class. The leader posts `own` instead.
    fn leaders_protocol(
        &mut self,
        class: Class,
        own: Protocol,
        trade_notice: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Protocol> {
        self.transfers += 1;
        // A notice has the protocol in bit 0, the class in bits 1 to 7, and above them a count that makes it new.
        let subject = u64::from(class.magnitude) << 2
            | u64::from(class.is_direct) << 1
            | class.direction as u64;
        let count = self.transfers / tuning::TRANSFERS_PER_NOTICE;
        let notice = trade_notice(count << 8 | subject << 1 | own as u64)?;
        if notice != self.notice.0 {
            self.notice = (notice, self.transfers);
        }
        let is_fresh = self.transfers - self.notice.1 < tuning::NOTICE_LIFE;
        (is_fresh && (notice & 0xff) >> 1 == subject)
            .then_some([Protocol::Pipelined, Protocol::SingleCopy][notice as usize & 1])
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn choose(
        tuner: &Tuner,
        history: &mut History,
        trade_notice: &dyn Fn(u64) -> Option<u64>,
        direction: Direction,
        len: usize,
    ) -> Method {
        choose_in(Flow::OneWay, tuner, history, trade_notice, direction, len)
    }

    fn choose_in(
        flow: Flow,
        tuner: &Tuner,
        history: &mut History,
        trade_notice: &dyn Fn(u64) -> Option<u64>,
        direction: Direction,
        len: usize,
    ) -> Method {
        let access = Access::Kernel {
            can_copy: true,
            is_mapped: false,
            is_mappable: false,
            huge_bytes: &|| 0,
            trade_notice,
        };
        let transfer = LongTransfer { id: 0, direction, len, is_unguarded: true, flow };
        tuner.choose(history, transfer, access)
    }

    #[test]
    fn a_follower_goes_along_only_while_its_leader_moves_like_transfers() {
        let (tuner, notice) = (Tuner::new(&Settings::default()), Cell::new(0));
        let leads = |own| {
            notice.set(own);
            None
        };
        // The two lengths are in one class, and their first guesses differ.
        let len = tuning::PIPELINED_GUESS_MAX;
        assert_eq!(
            choose(&tuner, &mut History::default(), &leads, Direction::Read, len + 1),
            Method::Split
        );
        let mut history = History::default();
        let mut method =
            |direction| choose(&tuner, &mut history, &|_| Some(notice.get()), direction, len);
        assert_eq!(
            [method(Direction::Read), method(Direction::Write)],
            [Method::Split, Method::Messages]
        );
        assert_eq!(
            (0..tuning::NOTICE_LIFE).map(|_| method(Direction::Read)).last(),
            Some(Method::Stream)
        );
    }

    #[test]
    fn each_side_of_an_exchange_copies_its_half_alone() {
        let tuner = Tuner::new(&Settings { overlap_max: 0, ..Settings::default() });
        let method = |flow| {
            choose_in(flow, &tuner, &mut History::default(), &|_| None, Direction::Read, 8 << 20)
        };
        assert_eq!([Flow::OneWay, Flow::Exchange].map(method), [Method::Split, Method::Alone]);
    }

    #[test]
    fn a_target_that_never_helps_is_asked_rarely_until_it_does() {
        let tuner = Tuner::new(&Settings { overlap_max: 0, ..Settings::default() });
        let mut history = History::default();
        let mut splits = |helps| {
            let mut is_split = || {
                let method = choose(&tuner, &mut history, &|_| None, Direction::Read, 1 << 20);
                (method == Method::Split).then(|| history.note_help(helps)).is_some()
            };
            (0..330).filter(|_| is_split()).count()
        };
        assert_eq!(splits(false), 13);
        assert!(splits(true) > 297);
    }
}
