//! What Open MPI calls.
#![allow(unsafe_code)]

mod component;
mod data;
mod module;
mod state;
mod synchronisation;

pub use component::mca_osc_rsamsh_component;
