//! Raw bindings to the Open MPI that the build was pointed at, and to the C files beside this one, which wrap its
//! macros and inline functions.
//!
//! Struct layouts depend on Open MPI's version and configure flags, so the bindings are generated in every build.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/opal.rs"));
