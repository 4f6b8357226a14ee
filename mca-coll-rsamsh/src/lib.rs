//! The rsamsh coll component: collectives straight through shared memory. Each rank publishes on a board of its own,
//! which the others read.
//!
//! `entry` holds what Open MPI calls. Every entry point is `extern "C"`, so a panic prints its message and aborts
//! instead of unwinding.

mod barrier;
mod board;
mod call;
mod desks;
mod entry;
mod forming;
mod leaders;
mod parts;
mod reduce;
mod retired;
mod team;
mod transfer;
mod tree;
mod unmapped;

pub use entry::mca_coll_rsamsh_component;
