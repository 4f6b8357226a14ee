//! Choosing how a large transfer moves.

use std::time::Duration;

use config::{Settings, SingleCopy};
use shm::Direction;

const PAGE: usize = 4096;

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

/// What an origin has learnt about one target.
#[derive(Default)]
pub struct Knowledge {
    /// By the direction in which the origin would copy.
    target_is_unable: [bool; 2],
}

impl Knowledge {
    pub fn note_unable(&mut self, direction: Direction) {
        self.target_is_unable[direction as usize] = true;
    }
}

pub struct Policy {
    mode: SingleCopy,
    pub direct_min: usize,
    direct_chunk: usize,
    pub chunk: usize,
    pub patience: Duration,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: settings.single_copy,
            direct_min: settings.single_copy_min,
            direct_chunk: settings.single_copy_chunk,
            chunk: settings.chunk_size,
            patience: settings.patience,
        }
    }

    /// `can_copy` says whether the origin itself can copy in `direction`.
    pub fn choose(&self, target: &Knowledge, direction: Direction, can_copy: bool) -> Method {
        let targets_mode = match direction {
            Direction::Read => SingleCopy::Put,
            Direction::Write => SingleCopy::Get,
        };
        let target_may = [SingleCopy::Auto, targets_mode].contains(&self.mode)
            && !target.target_is_unable[direction as usize];
        match (can_copy, target_may) {
            (_, true) => Method::Split,
            (true, false) => Method::Alone,
            (false, false) => Method::Messages,
        }
    }

    /// How much of a transfer to claim at a time: equal chunks, and an even number of them.
    pub fn direct_chunk(&self, len: usize) -> usize {
        len.div_ceil(len.div_ceil(self.direct_chunk).next_multiple_of(2)).next_multiple_of(PAGE)
    }
}
