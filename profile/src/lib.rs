//! The profile of a job: how often each rank made each MPI call, the bytes, the time, and with whom.
//!
//! While the program runs, `current` follows each thread's call, and adds to the process's `tally`. At the end that
//! becomes a [`Rank`] of the JSON `format`, from which `summary` adds up what the table and the HTML page show.
//!
//! This crate is internal to rsamsh, and its interface may change in any release. The JSON is public.

mod current;
mod format;
mod summary;
mod tally;
mod units;

pub use current::{
    Account, Entry, Kind, Repeats, Transfer, allow_repeats, captured, enter, leave, note,
    note_poll, note_work, replay, stop_waiting,
};
pub use format::{Call, Left, Pair, Profile, Rank, ReadError, Size};
pub use summary::Totals;
pub use tally::{Tally, is_on, note_left, restart_clock, start, stop};
pub use units::{Bytes, Seconds};
