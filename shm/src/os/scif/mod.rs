//! Wrappers for libscif. Only `connect` and `wait_for_transfers` block.

mod endpoint;
#[allow(non_snake_case, reason = "the names are libscif's")]
mod library;
mod window;

pub use endpoint::ScifEndpoint;
pub use library::{Calls, Port};
pub use window::Window;
