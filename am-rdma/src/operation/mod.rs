//! Operations: `description`, `local` and `remote` hold what a program builds, and `posted` what the engine runs.

mod description;
mod local;
mod posted;
mod remote;

pub use description::Operation;
pub use local::{Input, Output};
pub(crate) use posted::{GREETING, Posted, Purpose, Report, RouteKey};
pub use remote::Remote;
