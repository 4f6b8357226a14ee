//! The interface between Open MPI and a BTL: ours as ob1 and osc/rdma see it, and others as the emulation does.

pub mod callbacks;
pub mod completion;
pub mod descriptor;
pub mod endpoint;
pub mod module;
#[cfg(feature = "in-tree")]
pub mod route;
