//! The rsamsh BTL, by which ob1 and osc/rdma use the runtime.
//!
//! `entry` holds what Open MPI calls, and the modules beside it are safe. Every entry point is `extern "C"`,
//! so a panic prints its message and aborts instead of unwinding.

mod btl;
mod descriptors;
#[cfg(feature = "in-tree")]
mod emulation;
mod entry;
mod outgoing;

pub use entry::mca_btl_rsamsh_component;
