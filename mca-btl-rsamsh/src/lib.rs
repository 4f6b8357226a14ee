//! The rsamsh BTL (byte transfer layer), through which Open MPI's own ob1 and osc/rdma use rsamsh's shared memory.
//!
//! `entry` holds the functions that Open MPI calls, and all `unsafe` code. Every entry point is `extern "C"`, so a
//! panic prints its message and aborts instead of unwinding into C.

mod btl;
mod descriptors;
#[cfg(feature = "in-tree")]
mod emulation;
mod entry;
mod outgoing;

pub use entry::mca_btl_rsamsh_component;
