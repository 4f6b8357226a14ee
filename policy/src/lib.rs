//! Picks the protocol and the piece size for every transfer. The other crates give it the facts, such as a length or a
//! peer's distance, and carry out its answer. It touches neither shared memory nor Open MPI.
//!
//! Most choices follow from fixed thresholds, which all stand in [`tuning`]. Between pipelining and single copy no
//! threshold holds, so the [`Tuner`] times both.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod caches;
mod chunks;
mod direction;
mod hold_off;
mod protocols;
mod sampling;
mod tuner;
pub mod tuning;

pub use chunks::{Chunks, Flow};
pub use direction::Direction;
pub use hold_off::HoldOff;
pub use protocols::*;
pub use tuner::{Access, History, LongTransfer, Method, Tuner};
