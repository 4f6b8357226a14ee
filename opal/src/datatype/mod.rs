//! MPI datatypes: where the bytes of a buffer lie, and how to pack and unpack them. A [`Packer`] or an [`Unpacker`] can
//! pause in the middle of a basic element, so a message can be cut at any byte.

mod description;
mod elements;
mod flags;
mod packing;
mod pattern;
mod plan;
mod record;
mod table;
mod walk;

pub use elements::{Elements, Runs};
pub(crate) use flags::is_predefined;
pub use flags::{is_dense, plain_size};
pub use packing::{Packer, Unpacker};
