//! Everything that the protocols use and that needs a running Open MPI. They import it from here, so that the unit
//! tests can swap in stand-ins at compile time, at no cost to the shipped code.

#[cfg(test)]
pub use crate::tests::stand_ins::*;
#[cfg(not(test))]
pub use real::*;

#[cfg(not(test))]
mod real {
    use std::time::Instant;

    pub use opal::communicator::Communicator;
    pub use opal::datatype::{Packer, Unpacker};
    pub use opal::pml::attached::Space;
    pub use opal::pml::call::{Call, References};
    pub use opal::pml::inner::{InnerRequest, Probed};
    pub use opal::pml::request::{Ended, Pending, Request, RequestHandle, Spare, block};
    pub use opal::pml::tables::Tables;
    pub use runtime::needs::of_message as need_of_message;
    pub use runtime::{COUNTS, Runtime, is_deputy};

    /// The time. The tests count steps instead, so that a seed always gives the same run.
    pub fn now() -> Instant {
        Instant::now()
    }
}
