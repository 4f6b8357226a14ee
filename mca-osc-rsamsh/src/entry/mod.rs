//! The functions that Open MPI calls. They turn its raw arguments into safe types, and pass those to a `Window`.
#![allow(unsafe_code)]

mod component;
mod data;
mod module;
mod state;
mod synchronisation;

pub use component::mca_osc_rsamsh_component;
