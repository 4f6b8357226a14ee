//! What Open MPI calls. Whatever is not ours goes on to the module that ours has replaced.
#![allow(unsafe_code)]

mod buffer;
mod component;
mod reductions;
mod state;
mod transfers;
mod two_level;

pub use component::mca_coll_rsamsh_component;
