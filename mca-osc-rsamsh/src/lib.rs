//! The rsamsh osc component, which implements MPI windows among the ranks of one host.
//!
//! An origin reaches memory that it can map by loads and stores (`mapped`). An operation on any other memory is
//! shipped: sent as a message to its target, which applies it (`shipping`). Locks and the counts that open and close
//! epochs lie in shared memory (`control`), so synchronising needs no help from the target.
//!
//! `entry` holds what Open MPI calls. Every entry point is `extern "C"`, so a panic prints its message and aborts
//! instead of unwinding.

mod control;
mod creation;
mod entry;
mod epochs;
mod error;
mod mapped;
mod memory;
mod operation;
mod outstanding;
mod regions;
mod shipping;
mod view;
mod window;

pub use entry::mca_osc_rsamsh_component;
