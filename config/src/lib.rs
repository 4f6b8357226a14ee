//! The tables of what users can set and read: rsamsh's parameters, its counters and its diagnoses. The lanes are
//! here too, since the parameters size each of them.
//!
//! This crate is internal to rsamsh: the names in the tables are stable, its Rust interface is not.

mod components;
mod counters;
mod diagnosis;
mod lanes;
mod misspelling;
mod parameters;
mod value;

pub use components::ComponentList;
pub use counters::{Counter, Counts};
pub use diagnosis::{Cause, Diagnosis, RECORD, RECORDS};
pub use lanes::{LANES, Lane};
pub use misspelling::Misspelling;
pub use parameters::{BadValue, MAX_PAYLOAD, PARAMETERS, PREFIX, Parameter, Settings};
pub use value::{OnDeadlock, SingleCopy, Transport};
