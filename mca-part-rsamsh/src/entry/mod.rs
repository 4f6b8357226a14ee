//! The functions that Open MPI calls.
#![allow(unsafe_code)]

mod arguments;
mod calls;
mod component;
mod state;

pub use component::mca_part_rsamsh_component;
