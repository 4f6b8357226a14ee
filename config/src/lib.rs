//! The tables of what users can set and read: rsamsh's parameters and its counters.
//!
//! This crate is internal to rsamsh: the names in the tables are stable, its Rust interface is not.

mod counters;
mod parameters;
mod value;

pub use counters::{Counter, Counts};
pub use parameters::{
    BadValue, MAX_PAYLOAD, PARAMETERS, Parameter, Settings, SingleCopy, Transport,
};
