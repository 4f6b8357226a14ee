//! The rsamsh BTL: the only crate that knows Open MPI.
//!
//! `entry` holds what Open MPI calls, `opal` wraps what we call in Open MPI, and the safe modules
//! between them map one onto `shm` and `am-rdma`. What differs between Open MPI's series is in the C
//! shim of `opal-sys`.
//!
//! Every entry point is `extern "C"`, so a panic prints its message and aborts instead of unwinding.

mod btl;
#[cfg(feature = "in-tree")]
mod emulation;
mod entry;
mod gate;
mod idle;
mod messages;
mod one_sided;
mod opal;
mod roster;
mod serving;
mod statistics;

/// Prints one line on standard error, in one write so that ranks do not mix theirs.
fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    // With standard error closed there is nobody to tell.
    let _ = std::io::stderr().write_all(format!("rsamsh: {message}\n").as_bytes());
}
