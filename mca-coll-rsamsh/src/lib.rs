//! The rsamsh coll component, which runs MPI's collectives through shared memory.
//!
//! The ranks of a communicator that share a host form a `team`. Each rank publishes its data on a `board` of its own,
//! which the other ranks read. `barrier`, `broadcast`, `reduce` and `transfer` are the algorithms within a team, and
//! `two_level` joins the teams of several hosts.
//!
//! `entry` holds what Open MPI calls. Every entry point is `extern "C"`, so a panic prints its message and aborts
//! instead of unwinding.

mod barrier;
mod board;
mod broadcast;
mod buffer;
mod call;
mod desks;
mod entry;
mod error;
mod fold;
mod forming;
mod leaders;
mod parts;
mod reduce;
mod retired;
mod team;
mod transfer;
mod tree;
mod two_level;
mod unmapped;

pub use entry::mca_coll_rsamsh_component;
