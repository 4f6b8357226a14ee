//! The rsamsh PML, which carries MPI's point-to-point messages between the ranks of one host. It sits in front of
//! the PML that Open MPI has selected, which is ob1, ucx or cm, and passes every other message on to that inner PML.
//!
//! `entry` holds the C functions that Open MPI calls. They are all `extern "C"`, so a panic prints its message and
//! aborts instead of unwinding. They call `pml`, which locks the sending side (`outgoing`) and the receiving side
//! (`incoming`). `wire` defines what those two exchange.

// The unit tests leave out `entry`, which is the only caller of some functions. Their stand-ins need no
// `Drop`, where the real types do.
#![cfg_attr(test, allow(dead_code, clippy::drop_non_drop))]

mod aliases;
mod budget;
#[cfg(not(test))]
mod entry;
mod incoming;
mod matching;
mod open_mpi;
mod outgoing;
mod pml;
mod remote;
mod requests;
mod routes;
#[cfg(test)]
mod tests;
mod wire;

#[cfg(not(test))]
pub use entry::mca_pml_rsamsh_component;
