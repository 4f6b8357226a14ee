//! All of the crate's `unsafe` code: raw bytes, mapped memory and a few system calls.
#![allow(unsafe_code)]

pub mod bytes;
pub mod cache;
pub mod copier;
pub mod credentials;
pub mod region;
pub mod thread;
