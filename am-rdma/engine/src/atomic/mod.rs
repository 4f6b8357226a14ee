//! The atomic operations, their types, and which of them go together.

mod action;
mod datatype;
mod long_double;
mod matrix;
mod op;
mod word;

pub use action::Action;
pub use datatype::{Datatype, Element};
pub use long_double::LongDouble;
pub use op::Op;
pub use word::Word;
