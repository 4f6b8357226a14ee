//! What Open MPI calls. Each function turns its arguments into safe types and passes them on.
//!
//! All of them rely on Open MPI to keep the contract of `opal/mca/btl/btl.h`. Above all, it calls
//! the module only between `btl_init` and `btl_finalize`, and neither of those beside anything else.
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
