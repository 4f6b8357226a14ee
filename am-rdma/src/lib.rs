//! One-sided reads, writes and atomics, and active messages, between processes or over any ordered
//! [`Channel`]. It needs no MPI.
//!
//! An [`Endpoint`] has an [`Address`], and lets peers reach the [`Buffer`]s that it registers. Its [`Context`]s post
//! [`Operation`]s to the [`Peer`]s in an [`AddressVector`], and report the outcomes through [`Completion`]s and
//! [`Counter`]s. There is no background progress: an operation advances only while the contexts at its two ends call
//! [`Context::progress`] or one of the waits.
//!
//! ```
//! use std::time::Duration;
//!
//! use am_rdma::{Access, AddressVector, Buffer, Counter, Datatype, Endpoint, Op, Operation, Remote, Rights};
//!
//! const PATIENCE: Duration = Duration::from_secs(60);
//!
//! // The target. Its address and the key would go to another process by a pipe or a file.
//! let (target, mut serving) = Endpoint::open(&AddressVector::table())?;
//! let (total, updates) = (Buffer::from_slice(&[40_u64]), Counter::new());
//! let region = target.register(&total, Access::new(Rights::ReadWrite).count_writes(&updates));
//! let server = std::thread::spawn(move || {
//!     serving.wait_for(&updates, 1, PATIENCE)?;
//!     serving.close(PATIENCE)
//! });
//!
//! // The origin.
//! let vector = AddressVector::table();
//! let peer = vector.insert(target.address())?;
//! let (_, mut context) = Endpoint::open(&vector)?;
//! let (old, there) = (Buffer::zeroed(8), Remote::new(region.key(), 0));
//! context.post(peer, &Operation::fetch_atomic(Op::Sum, Datatype::U64, [2_u64], &old, there))?;
//! context.close(PATIENCE)?;
//!
//! server.join().unwrap()?;
//! assert_eq!((old.get::<u64>(0)?, total.get::<u64>(0)?), (40, 42));
//! # Ok::<(), am_rdma::Error>(())
//! ```
//!
//! An operation shares the ownership of its buffers, and every access to a buffer locks the bytes that it touches. So
//! it is safe to drop or forget any value at any time. It is also safe to use a buffer before its operation has
//! completed, though it may then hold old values, or a mix of old and new.
#![warn(missing_docs)]

mod address;
mod buffer;
mod context;
mod counter;
mod directory;
mod endpoint;
mod error;
mod form;
mod memory;
mod operation;
mod region;
mod secret;
mod transport;
mod vector;

// The conformance tests use the public interface, but are compiled into this crate because they need the private
// `Builder::assemble` to make shared memory refuse sends.
#[cfg(test)]
extern crate self as am_rdma;
#[cfg(test)]
#[path = "../tests/conformance/mod.rs"]
mod conformance;

pub use address::Address;
pub use buffer::Buffer;
pub use context::{Completion, Context, Sender};
pub use counter::Counter;
pub use endpoint::{Builder, Endpoint};
pub use engine::{Key, Rights};
pub use error::Error;
pub use form::Form;
pub use kernels::{Datatype, Element, LongDouble, Op};
pub use operation::{Input, Operation, Output, Remote};
pub use region::{Access, Region};
pub use transport::{Arrival, Channel, InProcess};
pub use vector::{AddressVector, Peer};
