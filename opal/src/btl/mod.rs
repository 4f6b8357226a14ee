//! The interface between Open MPI and a BTL. Most modules present rsamsh's BTL to ob1 and osc/rdma; `route` lets the
//! emulation send through other BTLs.

pub mod callbacks;
pub mod completion;
pub mod descriptor;
pub mod endpoint;
pub mod module;
#[cfg(feature = "in-tree")]
pub mod route;
