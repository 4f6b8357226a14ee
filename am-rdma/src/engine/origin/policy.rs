//! Choosing how a large transfer moves.

use std::time::Duration;

use config::{Settings, SingleCopy};
use shm::Direction;

use super::Peer;
use super::race::Way;
use super::requests::direction;
use crate::engine::chunks::{Chunks, PAGE};
use crate::engine::wire::Ticket;
use crate::engine::{Shortcut, Task};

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

pub struct Policy {
    mode: SingleCopy,
    direct_min: usize,
    pub dma_min: usize,
    /// Shorter transfers go as messages over any link.
    pub planned_min: usize,
    overlap_max: usize,
    threads_serve: bool,
    direct_chunk: usize,
    pub chunks: Chunks,
    pub patience: Duration,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: settings.single_copy,
            direct_min: settings.single_copy_min,
            dma_min: settings.scif_dma_min,
            planned_min: settings.single_copy_min.min(settings.scif_dma_min),
            overlap_max: settings.overlap_max,
            threads_serve: settings.serve_from_thread,
            direct_chunk: settings.single_copy_chunk,
            chunks: Chunks::new(settings),
            patience: settings.patience,
        }
    }

    /// Whether an operation is one request and needs no planning.
    #[inline(always)]
    pub fn is_short(&self, len: usize) -> bool {
        len <= self.chunks.size(0) && len < self.planned_min
    }

    /// The method for a put or get.
    pub(super) fn choose<T: Task>(
        &self,
        target: &mut Peer,
        ticket: Ticket,
        task: &T,
        shortcut: &impl Shortcut,
    ) -> Method {
        let (direction, len) = (direction(task), task.bytes());
        if len < self.direct_min {
            return Method::Messages;
        }
        let can_copy = T::COPIES && shortcut.can(direction);
        let targets_call = match direction {
            Direction::Read => SingleCopy::Put,
            Direction::Write => SingleCopy::Get,
        };
        let target_may = [SingleCopy::Auto, targets_call].contains(&self.mode)
            && !target.helper.is_unable(direction);
        let direct = match (can_copy, target_may) {
            (_, true) => Method::Split,
            (true, false) => Method::Alone,
            (false, false) => return Method::Messages,
        };
        // An overlapped put cannot be taken over, so at a busy target it needs the service thread.
        let would_finish = direction == Direction::Read || self.threads_serve;
        let is_open = self.mode == SingleCopy::Auto && len <= self.overlap_max && would_finish;
        if !is_open
            || target
                .timekeeper
                .enter_race(ticket, direction, len, |own| shortcut.trade_notice(own))
                == Way::Direct
        {
            // Up to here, the second system call that sharing takes is a noticeable part of the time.
            let is_short = len <= 2 * self.direct_chunk;
            if can_copy && is_short && !target.helper.is_worth_offering() {
                Method::Alone
            } else {
                direct
            }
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
