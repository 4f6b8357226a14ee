//! An operation: as a program describes it, and as the engine sees it.

mod description;
mod local;
mod posted;
mod remote;

pub use description::Operation;
pub use local::{Input, Output};
pub(crate) use posted::{GREETING, Posted, Purpose, Report, RouteKey};
pub use remote::Remote;
