//! The rsamsh part component, which does MPI's partitioned communication with messages through the selected PML.
//!
//! Making a request sends nothing. Each end only counts its requests, since MPI matches them in that `order`. At its
//! first start a `sender` names a tag of its own in one of the `offers`, and then sends each partition under that tag as
//! soon as it is ready, with no answer. The `wire` module has the formats. Until the `receiver` is started, the
//! messages wait in the PML like any that came early. It then notes their `arrivals` in its own partitions.
//!
//! The `engine` advances the active transfers, and completes their requests. `entry` holds what Open MPI calls. Every
//! entry point is `extern "C"`, so a panic prints its message and aborts instead of unwinding.

mod arrivals;
mod buffer;
mod engine;
mod entry;
mod error;
mod offers;
mod order;
mod receiver;
mod route;
mod sender;
mod wire;

pub use entry::mca_part_rsamsh_component;
