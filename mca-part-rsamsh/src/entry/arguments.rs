//! Checks the arguments of `MPI_Psend_init` and `MPI_Precv_init`, which Open MPI's bindings pass on unseen.

use std::ffi::c_int;

use opal::collectives::message::Payload;
use opal::communicator::{Communicator, Side};
use opal::datatype::{Elements, plain_size};
use opal::process::Name;
use opal_sys::*;

use crate::error::{Error, Result};

/// The arguments as the program gave them, but with a negative count widened to a huge one.
pub struct Arguments {
    /// The first partition.
    pub part: Payload,
    pub parts: usize,
    pub rank: c_int,
    pub tag: c_int,
    pub communicator: *mut ompi_communicator_t,
}

impl Arguments {
    /// Returns the communicator, and the name of the other end unless that is `MPI_PROC_NULL`.
    ///
    /// # Safety
    /// The communicator and the datatype must each be null or live.
    pub unsafe fn check(&self) -> Result<(Communicator, Option<Name>)> {
        let Self { part: Payload { address, count, datatype }, parts, rank, tag, communicator } =
            *self;
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        // SAFETY: the first two functions take null, and the objects are used further only once those have passed them.
        let (communicator, element_len, is_plain) = unsafe {
            require(rsamsh_is_communicator(communicator), Error::Communicator)?;
            require(rsamsh_is_committed(datatype), Error::Datatype)?;
            let datatype = datatype.cast();
            let element_len = Elements::new(1, datatype).len();
            (Communicator::from_raw(communicator), element_len, plain_size(datatype).is_some())
        };
        require(i32::try_from(parts).is_ok(), Error::Partitions(parts as i32))?;
        let most =
            count.checked_mul(parts.max(1)).and_then(|all| all.checked_mul(element_len.max(1)));
        require(
            most.is_some_and(|most| isize::try_from(most).is_ok()),
            Error::Count(count as i64),
        )?;
        // A null address is `MPI_BOTTOM`, which needs a type with addresses in it.
        require(
            !(address.is_null() && is_plain && parts * count * element_len > 0),
            Error::Buffer,
        )?;
        require(tag >= 0, Error::Tag(tag))?;
        if rank == RSAMSH_PROC_NULL {
            return Ok((communicator, None));
        }
        let last = communicator.members(Side::Remote).len() - 1;
        require((0..=last as i32).contains(&rank), Error::Rank { rank, last })?;
        // SAFETY: the communicator is live and holds its remote group, in which `rank` has just been found.
        let name =
            unsafe { rsamsh_member_name(rsamsh_group_of(communicator.as_ptr(), true), rank) };
        Ok((communicator, Some(Name(name))))
    }
}
