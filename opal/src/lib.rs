//! Safe types for what rsamsh uses of Open MPI, one module for each facility. Whatever differs between Open MPI 4.1,
//! 5.0 and 6.0 is handled here, or in the C files of `opal-sys`.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.
#![allow(unsafe_code)]

pub mod abi;
pub mod btl;
pub mod collectives;
pub mod communicator;
mod completion;
pub mod component;
pub mod convertor;
pub mod counters;
pub mod counts;
pub mod cures;
pub mod datatype;
pub mod functions;
pub mod global;
pub mod gpu;
pub mod hooks;
pub mod lifecycle;
mod objects;
pub mod obstacle;
pub mod output;
pub mod parameters;
pub mod partitioned;
pub mod pml;
pub mod process;
pub mod progress;
pub mod reduction;
pub mod requests;
pub mod retained;
pub mod selection;
pub mod window;
