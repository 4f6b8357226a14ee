//! Safe types for Open MPI's PML framework: its tables of functions, and the calls, requests and messages that pass
//! through them.

pub mod attached;
pub mod call;
pub mod inner;
pub mod message;
pub mod request;
pub mod tables;
