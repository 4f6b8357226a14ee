//! The transports that a context can run over: shared memory, or a program's own channel.

mod channel;
mod in_process;
mod over_channel;
mod shared_memory;
mod wiring;

pub use channel::{Arrival, Channel};
pub use in_process::InProcess;
pub(crate) use over_channel::wire_up;
pub use shared_memory::SharedMemory;
pub use wiring::{Transport, Wiring};
