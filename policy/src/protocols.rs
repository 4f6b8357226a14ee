//! The choices of protocol that follow from a threshold. [`tuning`] gives the reason for each threshold.

use std::time::Duration;

use config::{MAX_PAYLOAD, Settings};

use crate::tuning;

/// The facts about a point-to-point send that decide between eager and rendezvous.
#[derive(Clone, Copy)]
pub struct SendFacts {
    /// The message's length in bytes.
    pub len: usize,
    /// The send may end only after its receive has started, as with `MPI_Ssend`.
    pub is_synchronous: bool,
    /// The caller waits for the send, so a rendezvous would stall it.
    pub is_blocking: bool,
    /// The message [may go early](Sends::may_go_early), and its receiver has invited that.
    pub is_early: bool,
}

/// Chooses between eager and rendezvous, within the parameter `eager_limit`.
#[derive(Clone, Copy)]
pub struct Sends {
    eager_limit: usize,
}

impl Sends {
    /// Takes `eager_limit` from the parameters.
    pub fn new(settings: &Settings) -> Self {
        Self { eager_limit: settings.eager_limit }
    }

    /// Whether a message goes before its receive is known. Under backpressure, longer non-blocking sends turn to
    /// rendezvous, since their callers keep the data anyway. `has_backpressure` reads shared memory, so it is asked last.
    #[inline(always)]
    pub fn is_eager(self, send: SendFacts, has_backpressure: impl FnOnce() -> bool) -> bool {
        let is_within_limit = send.len <= self.eager_limit;
        let is_assured =
            is_within_limit && (send.is_blocking || send.len <= tuning::ALWAYS_EAGER_MAX);
        !send.is_synchronous
            && (is_assured || ((is_within_limit || send.is_early) && !has_backpressure()))
    }

    /// Whether a message of `len` bytes is above `eager_limit`, but may go without a rendezvous to a receiver that has
    /// lately been waiting for such messages. A user who has lowered the limit does not want that.
    #[inline(always)]
    pub fn may_go_early(self, len: usize) -> bool {
        needs_invitation(len) && self.eager_limit == MAX_PAYLOAD
    }

    /// The longest message whose data travels in its RTS, which saves fetching the data after the match.
    pub fn longest_in_rts(self) -> usize {
        tuning::ALWAYS_EAGER_MAX.min(self.eager_limit)
    }
}

/// Whether a message of `len` bytes goes early if its receiver has invited that, and else by rendezvous.
#[inline(always)]
pub fn needs_invitation(len: usize) -> bool {
    (MAX_PAYLOAD + 1..=tuning::EARLY_MAX).contains(&len)
}

/// Whether `len` bytes that the reader can map are left for it to copy from where they lie.
pub fn is_zero_copy(len: usize) -> bool {
    len >= tuning::ZERO_COPY_MIN
}

/// Whether `len` bytes that another core is about to read are written past the caches. Asking `is_reader_far` may
/// take a sample of the distance, so it is asked only for long data.
#[inline(always)]
pub fn is_uncached(len: usize, is_reader_far: impl FnOnce() -> bool) -> bool {
    len >= tuning::UNCACHED_MIN && is_reader_far()
}

/// Whether `len` bytes for one reader go in a migratory buffer, if the writer holds one.
#[inline(always)]
pub fn migrates(len: usize) -> bool {
    len >= tuning::MIGRATORY_MIN
}

/// Whether a transfer of `len` bytes, of which `huge` lie on huge pages, counts as lying on those.
pub fn counts_as_huge(huge: u64, len: u64) -> bool {
    huge >= len / tuning::HUGE_SHARE_DIVISOR
}

/// How many messages a range of a buffer of `len` bytes must have carried before it is collapsed, if that has lately
/// taken `cost`, and how many ranges may be collapsed during one transfer.
pub fn collapses(len: usize, cost: Duration) -> (u32, usize) {
    let uses = cost.div_duration_f32(tuning::COLLAPSE_GAIN).round() as u32;
    (uses.max(tuning::COLLAPSE_USES_MIN), 1 + len / tuning::BYTES_PER_COLLAPSE)
}

/// Whether a blocking collective only announces a block of `len` bytes with one reader, and then sends it as a message,
/// if it lies on huge pages.
#[inline(always)]
pub fn may_announce(len: usize) -> bool {
    len >= tuning::ANNOUNCED_BLOCK_MIN
}

/// Whether the own block of an allgather is copied only after the announced ones have moved. It has the same source, which
/// a long copy would push out of the cache. A short one fills the wait for the announcements instead.
pub fn copies_own_block_last(len: usize) -> bool {
    len > tuning::EARLY_OWN_BLOCK_MAX
}

/// Whether a block of `len` bytes, in a one-sided operation with gaps, goes in a message of its own.
pub fn is_block_sent_alone(len: usize) -> bool {
    len >= tuning::UNGATHERED_BLOCK_MIN
}

/// Whether the emulation lets another BTL send `len` bytes from where they lie, and not from a copy.
pub fn is_sent_in_place(len: usize) -> bool {
    len >= tuning::BTL_IN_PLACE_MIN
}

/// Whether a reduction of `len` bytes may be cut up for speed. Unless its elements `are_plain`, what fits one step stays
/// whole, since some programs' operations count on that.
fn may_cut(len: usize, are_plain: bool) -> bool {
    are_plain || len > tuning::STEP_MAX
}

/// Whether a reduction of `len` bytes goes by slices, one for each rank, and not up the tree. Two ranks read each
/// other's input in one step, and gain by a second only if the arithmetic is slow, as it is unless the elements
/// `are_plain`. Where steps go `by_messages`, slices take one for every pair of ranks, and so must be long.
pub fn reduces_by_slices(len: usize, ranks: usize, are_plain: bool, by_messages: bool) -> bool {
    let least = if by_messages { tuning::MESSAGE_SLICE_MIN } else { tuning::SLICE_MIN };
    (ranks > 2 || !are_plain) && len >= ranks * least && may_cut(len, are_plain)
}

/// Whether a broadcast of `len` bytes without shared memory sends the buffer itself, and not steps, which name their
/// call but take a copy for each reader.
pub fn is_broadcast_whole(len: usize) -> bool {
    len > tuning::ALWAYS_EAGER_MAX
}

/// [`may_announce`] for a broadcast, whose data has one reader only in a pair.
#[inline(always)]
pub fn may_announce_broadcast(len: usize, ranks: usize) -> bool {
    may_announce(len) && ranks == 2
}

/// Whether each rank of a scan of `len` bytes reads the inputs of all before it, and not just the prefix of the last.
pub fn scans_in_one_hop(len: usize) -> bool {
    len <= tuning::ONE_HOP_SCAN_MAX
}

/// Whether an allgather of `total` bytes across hosts goes through one leader on each host, and not straight between all
/// pairs. With two ranks on a host that saves too little to gain for long data.
pub fn allgathers_in_two_levels(total: usize, ranks: usize, hosts: usize) -> bool {
    ranks > 2 * hosts || (ranks > hosts && total < tuning::TWO_LEVEL_LONG_MIN)
}

/// Whether a blocking allgather or reduce-scatter of `total` bytes across hosts is faster in two levels than by Open
/// MPI's own algorithm.
pub fn shared_takes_two_levels(total: usize, ranks: usize, hosts: usize) -> bool {
    ranks > 2 * hosts || total >= tuning::TWO_LEVEL_LONG_MIN
}

/// Whether an allreduce of `len` bytes between hosts uses recursive halving, and not recursive doubling.
pub fn reduces_by_halving(len: usize, are_plain: bool) -> bool {
    len >= tuning::HALVING_MIN && may_cut(len, are_plain)
}

/// How many ranks of each host carry a slice of a reduction of `len` bytes to the other hosts, if every host has at
/// least `ranks`.
pub fn rails(len: usize, ranks: usize, are_plain: bool) -> usize {
    if may_cut(len, are_plain) { (len / tuning::RAIL_MIN).clamp(1, ranks) } else { 1 }
}

/// Whether a broadcast or reduce of `len` bytes across hosts goes in two levels, through one leader on each host.
/// Otherwise Open MPI's own algorithm is as fast.
pub fn rooted_takes_two_levels(len: usize, hosts: usize) -> bool {
    len < tuning::TWO_LEVEL_LONG_MIN || hosts <= tuning::TWO_LEVEL_HOSTS_MAX
}

/// [`rooted_takes_two_levels`] for a reduce, for which Open MPI's algorithm is also faster at the middle lengths.
pub fn reduce_takes_two_levels(len: usize, hosts: usize) -> bool {
    rooted_takes_two_levels(len, hosts)
        && !(tuning::TWO_LEVEL_SHORT_REDUCE_MAX + 1..tuning::TWO_LEVEL_LONG_MIN).contains(&len)
}
