//! Safe wrappers, one file for each facility of Open MPI that we use.
#![allow(unsafe_code)]

pub mod abi;
pub mod atomic;
pub mod caller;
pub mod completion;
pub mod convertor;
pub mod counters;
pub mod descriptor;
pub mod module;
pub mod parameters;
pub mod process;
#[cfg(feature = "in-tree")]
pub mod route;
pub mod verbose;
