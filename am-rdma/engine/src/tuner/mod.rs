//! The one place that decides how a transfer goes: by which method, and in what pieces.
//!
//! Where both protocols are open to a transfer, the tuner times them for each peer, direction and size. When
//! two ranks exchange data, a protocol can be slower for either alone and faster for both, so the pair's
//! leader posts notices of its choices and its follower goes along.

mod chunks;
mod sampling;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use config::{Settings, SingleCopy};
use shm::{Direction, PeerId};

use crate::channel::{Direct, KernelCopier};
use crate::per_peer::entry;
use chunks::PAGE;
pub use chunks::{Chunks, Flow};
use sampling::{Pick, Protocol, Sampler};

/// Until both protocols have been timed, longer transfers than this go by single copy.
const FIRST_GUESS: usize = 2 << 20;
const SLOW_BYTES_PER_NANOSECOND: usize = 4;
/// Transfers from this length on are one class, as no cache holds them.
const LAST_CLASS: usize = 32 << 20;
/// For how many of its transfers a follower heeds one notice.
const NOTICE_LIFE: u64 = 16;
/// After this many offers that a target did not take up, so many transfers go without.
const UNHELPED_OFFERS: u32 = 4;
const UNOFFERED: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One side copies into the channel while the other copies out.
    Messages,
    /// Like `Messages`, but the origin of the get takes over if the target falls silent.
    Stream,
    /// Both sides copy straight between the two memories, as far as each can.
    Split,
    /// The origin copies so.
    Alone,
    /// A device copies.
    Dma,
}

/// A put or get whose bytes the target may copy.
#[derive(Clone, Copy)]
pub struct Transfer {
    /// Tells it from all others that are under way.
    pub id: u64,
    /// In which the origin would copy it.
    pub direction: Direction,
    pub len: usize,
    /// The origin or a device may copy it too.
    pub is_unguarded: bool,
    /// The target's bytes are mapped here.
    pub is_mapped: bool,
    /// The target can map the origin's.
    pub is_mappable: bool,
}

/// A direction and a power of two.
type Class = (Direction, u32);

/// A transfer that is being timed.
struct Timed {
    id: u64,
    to: PeerId,
    sampler: usize,
    pick: Pick,
    began: Instant,
}

/// What has been learnt about one target.
#[derive(Default)]
struct Record {
    samplers: Vec<(Class, Sampler)>,
    last_finish: Option<Instant>,
    transfers: u64,
    /// Its last notice, and the value of `transfers` when that was new.
    notice: (u64, u64),
    /// Whether it could not copy, by the direction in which the origin would.
    is_unable: [bool; 2],
    /// Offers in a row that it has not taken up, and how many transfers now go without one.
    unhelped: u32,
    unoffered: u32,
}

pub struct Tuner {
    pub chunks: Chunks,
    /// Shorter transfers go as messages over any link.
    chosen_min: usize,
    settings: Settings,
    records: Vec<Record>,
    timed: VecDeque<Timed>,
}

impl Tuner {
    pub fn new(settings: &Settings) -> Self {
        let (records, timed) = Default::default();
        let chosen_min = settings.single_copy_min.min(settings.scif_dma_min);
        Self {
            chunks: Chunks::new(settings),
            chosen_min,
            settings: settings.clone(),
            records,
            timed,
        }
    }

    /// Whether a transfer of this length may go by another method than messages.
    #[inline(always)]
    pub fn has_choice(&self, len: usize) -> bool {
        len >= self.chosen_min
    }

    /// Whether an operation is one message.
    #[inline(always)]
    pub fn is_short(&self, len: usize) -> bool {
        len <= self.chunks.size(0) && !self.has_choice(len)
    }

    pub fn choose(&mut self, to: PeerId, transfer: Transfer, direct: Direct<'_>) -> Method {
        match direct {
            Direct::Kernel(copier) if transfer.len >= self.settings.single_copy_min => {
                self.choose_on_one_kernel(to, transfer, copier)
            }
            Direct::Dma(_)
                if transfer.is_unguarded && transfer.len >= self.settings.scif_dma_min =>
            {
                Method::Dma
            }
            _ => Method::Messages,
        }
    }

    /// How much of a split transfer to claim at a time: equal chunks, and an even number of them.
    pub fn split_chunk(&self, len: usize) -> usize {
        let chunks = len.div_ceil(self.settings.single_copy_chunk).next_multiple_of(2);
        len.div_ceil(chunks).next_multiple_of(PAGE)
    }

    fn choose_on_one_kernel(
        &mut self,
        to: PeerId,
        transfer: Transfer,
        copier: &dyn KernelCopier,
    ) -> Method {
        let (Transfer { direction, len, .. }, settings) = (transfer, &self.settings);
        let Transfer { is_mapped, is_mappable, .. } = transfer;
        let can_copy = is_mapped || (transfer.is_unguarded && copier.can(direction));
        let target_may = direction.reversed().is_allowed_by(settings.single_copy)
            && !entry(&mut self.records, to).is_unable[direction as usize];
        let target_may = target_may || (is_mapped && is_mappable);
        if !can_copy && !target_may {
            return Method::Messages;
        }
        // A pipelined put cannot be taken over, so at a busy target it needs the service thread.
        let would_finish = direction == Direction::Read || settings.serve_from_thread;
        // Even mapped bytes may gain by a pipeline, since a distant core's cache is slower to read than memory.
        let is_open =
            settings.single_copy == SingleCopy::Auto && len <= settings.overlap_max && would_finish;
        // Up to here, the second system call that sharing takes is a noticeable part of the time.
        let is_short = len <= 2 * settings.single_copy_chunk;
        if is_open && self.pick(to, transfer, copier) == Protocol::Pipelined {
            return if direction == Direction::Read && can_copy {
                Method::Stream
            } else {
                Method::Messages
            };
        }
        // The kernel would take longer over its half than the origin over all.
        let would_lag = is_mapped && !is_mappable;
        let is_offered = !(can_copy && is_short)
            || (!would_lag && entry(&mut self.records, to).is_worth_offering());
        if target_may && is_offered { Method::Split } else { Method::Alone }
    }

    /// The protocol for a transfer, which is timed unless that is the leader's choice.
    fn pick(&mut self, to: PeerId, transfer: Transfer, copier: &dyn KernelCopier) -> Protocol {
        let (Transfer { id, direction, len, .. }, record) =
            (transfer, entry(&mut self.records, to));
        let class = (direction, len.min(LAST_CLASS).ilog2());
        let sampler =
            record.samplers.iter().position(|(known, _)| *known == class).unwrap_or_else(|| {
                let guess = if len > FIRST_GUESS || transfer.is_mapped {
                    Protocol::SingleCopy
                } else {
                    Protocol::Pipelined
                };
                record.samplers.push((class, Sampler::new(guess, len)));
                record.samplers.len() - 1
            });
        let pick = record.samplers[sampler].1.pick();
        record.leaders_protocol(class, pick.protocol, copier).unwrap_or_else(|| {
            self.timed.push_back(Timed { id, to, sampler, pick, began: Instant::now() });
            pick.protocol
        })
    }

    /// Notes that an operation of `len` bytes has ended.
    #[inline(always)]
    pub fn note_completion(&mut self, id: u64, len: impl FnOnce() -> usize) {
        if !self.timed.is_empty() {
            self.stop_clock(id, len());
        }
    }

    #[inline(never)]
    fn stop_clock(&mut self, id: u64, len: usize) {
        let at = self.has_choice(len).then(|| self.timed.iter().position(|timed| timed.id == id));
        let Some(timed) = at.flatten().and_then(|at| self.timed.remove(at)) else { return };
        // The time from one completion to the next leaves out a wait behind another transfer, and takes
        // in what a protocol costs afterwards: helping the peer, or fetching data from its cache. Beyond
        // what that can explain, a pause is the program's own.
        let (now, record) = (Instant::now(), &mut self.records[timed.to.index()]);
        let longest_pause = Duration::from_nanos((len / SLOW_BYTES_PER_NANOSECOND) as u64);
        let since_last = record.last_finish.replace(now).map_or(Duration::MAX, |last| now - last);
        let time = since_last.min(now - timed.began + longest_pause);
        record.samplers[timed.sampler].1.note(timed.pick, len, time);
    }

    /// Notes that a target could not do its part of a split transfer.
    pub fn note_unable(&mut self, target: PeerId, direction: Direction) {
        entry(&mut self.records, target).is_unable[direction as usize] = true;
    }

    /// Notes whether a target joined in a split transfer.
    pub fn note_help(&mut self, target: PeerId, was_helped: bool) {
        let record = entry(&mut self.records, target);
        record.unhelped = if was_helped { 0 } else { record.unhelped.saturating_add(1) };
        record.unoffered = if record.unhelped >= UNHELPED_OFFERS { UNOFFERED } else { 0 };
    }
}

impl Record {
    /// A target that is always busy is asked only now and then.
    fn is_worth_offering(&mut self) -> bool {
        let left = self.unoffered;
        self.unoffered = left.saturating_sub(1);
        left == 0
    }

    /// The protocol that the leader has lately taken for this class, if this side follows.
    fn leaders_protocol(
        &mut self,
        class: Class,
        own: Protocol,
        copier: &dyn KernelCopier,
    ) -> Option<Protocol> {
        self.transfers += 1;
        let subject = u64::from(class.1) << 1 | class.0 as u64;
        let notice = copier.trade_notice(self.transfers << 8 | subject << 1 | own as u64)?;
        if notice != self.notice.0 {
            self.notice = (notice, self.transfers);
        }
        let holds = (notice & 0xff) >> 1 == subject && self.transfers - self.notice.1 < NOTICE_LIFE;
        holds.then_some([Protocol::Pipelined, Protocol::SingleCopy][notice as usize & 1])
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::ops::Range;

    use shm::{KernelCopy, Refused, Share};

    use super::*;

    const PEER: PeerId = PeerId(1);

    struct Side<'a> {
        is_leader: bool,
        notice: &'a Cell<u64>,
    }

    impl KernelCopier for Side<'_> {
        fn can(&self, _: Direction) -> bool {
            true
        }

        fn copy(&self, _: KernelCopy<'_>) -> Result<(), Refused> {
            unreachable!("a tuner copies nothing")
        }

        fn claim(&self, _: &mut Share, _: usize) -> Option<Range<usize>> {
            unreachable!("a tuner claims nothing")
        }

        fn trade_notice(&self, own: u64) -> Option<u64> {
            self.is_leader.then(|| self.notice.set(own)).is_none().then(|| self.notice.get())
        }
    }

    fn choose(tuner: &mut Tuner, side: &Side<'_>, direction: Direction, len: usize) -> Method {
        tuner.choose(
            PEER,
            Transfer {
                id: 0,
                direction,
                len,
                is_unguarded: true,
                is_mapped: false,
                is_mappable: false,
            },
            Direct::Kernel(side),
        )
    }

    #[test]
    fn a_follower_goes_along_only_while_its_leader_moves_like_transfers() {
        let (notice, [mut leader, mut follower]) =
            (Cell::new(0), [(); 2].map(|()| Tuner::new(&Settings::default())));
        let [leads, follows] = [true, false].map(|is_leader| Side { is_leader, notice: &notice });
        // The two lengths are in one class, and their first guesses differ.
        assert_eq!(choose(&mut leader, &leads, Direction::Read, FIRST_GUESS + 1), Method::Split);
        let mut method = |direction| choose(&mut follower, &follows, direction, FIRST_GUESS);
        assert_eq!(
            [method(Direction::Read), method(Direction::Write)],
            [Method::Split, Method::Messages]
        );
        assert_eq!((0..NOTICE_LIFE).map(|_| method(Direction::Read)).last(), Some(Method::Stream));
    }

    #[test]
    fn a_target_that_never_helps_is_asked_rarely_until_it_does() {
        let mut tuner = Tuner::new(&Settings { overlap_max: 0, ..Settings::default() });
        let side = Side { is_leader: true, notice: &Cell::new(0) };
        let mut offers = |helps| {
            let mut is_offered = || {
                let is_split = choose(&mut tuner, &side, Direction::Read, 1 << 20) == Method::Split;
                is_split.then(|| tuner.note_help(PEER, helps)).is_some()
            };
            (0..330).filter(|_| is_offered()).count()
        };
        assert_eq!(offers(false), 13);
        assert!(offers(true) > 297);
    }
}
