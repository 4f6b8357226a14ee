//! The arithmetic of atomics, accumulates and reductions: one kernel for each operation and type that go together.
//! All components use these, so a result does not depend on which of them computed it.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod action;
mod datatype;
mod error;
mod float16;
mod location;
mod long_double;
mod loops;
mod matrix;
mod number;
mod op;
mod word;

pub use action::Action;
pub use datatype::{Datatype, Element};
pub use error::Error;
pub use float16::Float16Action;
pub use location::LocationAction;
pub use long_double::LongDouble;
pub use op::Op;
pub use word::Word;
