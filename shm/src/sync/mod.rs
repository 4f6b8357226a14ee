//! The algorithms by which processes synchronise through shared words. They touch those words only through
//! [`Memory`](crate::Memory), so that loom explores the same code that runs over mapped segments.

pub mod claims;
pub mod doorbell;
pub mod presence;
pub mod ring;
pub mod rts_table;
pub mod rw_lock;
pub mod spin_lock;
pub mod waiters;
pub mod write_only;

#[cfg(test)]
mod bus_model;
#[cfg(test)]
mod lock_models;
#[cfg(any(test, feature = "model"))]
pub mod model;
#[cfg(test)]
mod models;
