//! Raw bindings to the interfaces of the Open MPI that the build was pointed at.
//!
//! Struct layouts depend on its version and configure flags, so nothing generated is kept.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/opal.rs"));
