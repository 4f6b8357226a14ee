//! The component's constants that are there for speed. They were chosen on Zen 5, with `bench/partitions.c`.

use std::time::Duration;

/// The most data that a piece carries within its batch. Up to here, two more copies cost less than a second message.
/// Both ends go by it, so a change needs a new version of the segments' layout.
pub const LONGEST_INLINE: usize = 2048;
/// The most bytes in a batch. Up to here, a send to a receiver that has fallen behind does not turn to rendezvous. Both
/// ends go by this too.
pub const LONGEST_BATCH: usize = 4096;
/// `MPI_Pready` polls for room at most this often. The receiver has a full ring to read meanwhile, and the partitions
/// that gather in this time share their messages.
pub const ROOM_POLL_INTERVAL: Duration = Duration::from_micros(5);
/// After a sweep that has found messages, one poll is left to the PML alone for every so many running transfers. A poll
/// may bring just one message, so a sweep at each would take time in the square of their number.
pub const TRANSFERS_PER_SKIPPED_SWEEP: usize = 16;
