//! The rsamsh PML. It stands in front of ob1, carries the messages between the ranks of a host, and leaves all
//! others to ob1.
//!
//! `entry` holds what Open MPI calls, and the modules beside it are safe. Every entry point is `extern "C"`,
//! so a panic prints its message and aborts instead of unwinding.

mod budget;
mod entry;
mod incoming;
mod matching;
mod outgoing;
mod pml;
mod requests;
mod routes;
mod wire;

pub use entry::mca_pml_rsamsh_component;
