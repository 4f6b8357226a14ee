//! The functions that Open MPI calls. Each turns its raw arguments into safe types and passes them on.
//!
//! All of them rely on Open MPI to keep the contract of `opal/mca/btl/btl.h`. Above all, Open MPI calls a module only
//! between `btl_init` and `btl_finalize`, and makes no other call during either of those two.
#![allow(unsafe_code)]

mod atomic;
mod component;
#[cfg(feature = "in-tree")]
mod emulation;
mod procs;
mod rdma;
mod send;
mod state;

pub use component::mca_btl_rsamsh_component;
