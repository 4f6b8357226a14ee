//! The rsamsh coll component, which runs the crate `schedules` for Open MPI.
//!
//! A communicator's collectives go in `channel`s, each of which runs one call at a time. A channel starts with
//! `messages`. Once that pays, the ranks that share a host form a `team`, in which each publishes its data on a `board`
//! of its own, which the others read. The `engine` advances the channels of non-blocking and persistent calls.
//!
//! `entry` holds what Open MPI calls. Every entry point is `extern "C"`, so a panic prints its message and aborts
//! instead of unwinding.

mod board;
mod buffer;
mod channel;
mod coll;
mod combiner;
mod desks;
mod engine;
mod entry;
mod forming;
mod job;
mod messages;
mod profiling;
mod retired;
mod runner;
mod site;
mod team;
mod unmapped;
mod waiting;

pub use entry::mca_coll_rsamsh_component;
