//! The functions that Open MPI calls. A call that rsamsh does not take goes to the previous module, which is the coll
//! that Open MPI would have used without rsamsh.
#![allow(unsafe_code)]

mod blocking;
mod calls;
mod component;
mod contexts;
mod describe;
mod requests;
mod state;

pub use component::mca_coll_rsamsh_component;
