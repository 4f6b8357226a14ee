//! The interface to the kernel and the processor, and all of the crate's `unsafe` code: raw bytes, mapped memory,
//! system calls and libscif.
#![allow(unsafe_code)]

pub mod bytes;
pub mod cache;
pub mod copier;
mod copy;
pub mod cores;
pub mod credentials;
pub mod fork;
pub mod growing;
pub mod kernel_copy;
pub mod membarrier;
pub mod memfd;
pub mod notice;
pub mod pages;
pub mod region;
pub mod runs;
pub mod sanitizer;
pub mod scif;
pub mod snapshot;
pub mod socket;
pub mod thread;
