//! The rsamsh osc component: windows among the ranks of one host. Memory that an origin can map is reached by loads
//! and stores, and an operation on any other is shipped to its target. Locks and epochs lie in shared memory.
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
mod window;

pub use entry::mca_osc_rsamsh_component;
