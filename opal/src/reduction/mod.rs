//! MPI's predefined operations and types: which of rsamsh's kernels does their arithmetic, and how to call Open MPI's
//! own arithmetic where there is no such kernel.

mod array;
mod basic;
mod kernel;
mod operator;

pub use array::Array;
pub use basic::Basic;
pub use kernel::Kernel;
pub use operator::Operator;
