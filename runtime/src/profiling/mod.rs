//! Connects the profile to Open MPI. `entries` is told of each call by the wrappers in `profile.c`, `persistent` follows
//! the requests that are made once and started often, `receives` those of other PMLs, and `ending` gathers the ranks'
//! figures and writes them.

mod ending;
mod entries;
mod persistent;
mod receives;

pub use entries::{Profiling, rank_of};
