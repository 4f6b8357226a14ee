//! Open MPI's own collectives.

use std::ffi::c_int;

use opal_sys::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::communicator::{Communicator, Side};
use crate::counts::Count;

/// A communicator, and a table of functions for it.
#[derive(Clone, Copy)]
pub struct Collectives {
    pub communicator: Communicator,
    pub table: *const mca_coll_base_comm_coll_t,
}

/// Calls a function of a [`Collectives`] with its module. The arguments must be those that MPI demands.
#[macro_export]
macro_rules! call_collective {
    ($collectives:expr, $function:ident, $module:ident($($argument:expr),*)) => {{
        let $crate::collectives::Collectives { communicator, table } = $collectives;
        (*table).$function.expect("Open MPI has checked it")($($argument,)* communicator.as_ptr(), (*table).$module)
    }};
}

impl Collectives {
    /// # Safety
    /// `table` must have been enabled for `communicator`, and be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn new(communicator: Communicator, table: *const mca_coll_base_comm_coll_t) -> Self {
        Self { communicator, table }
    }

    /// Everyone's `own`, by rank. It fails with an error of Open MPI's.
    pub fn allgather<T: FromBytes + IntoBytes + Immutable>(self, own: &T) -> Result<Vec<T>, c_int> {
        let mut all =
            Vec::from_iter(self.communicator.members(Side::Local).map(|_| T::new_zeroed()));
        let (own, room, size) =
            (own.as_bytes().as_ptr().cast(), all.as_mut_ptr().cast(), size_of::<T>() as Count);
        // SAFETY: there is room for each member's, and any bytes are valid.
        match unsafe {
            call_collective!(
                self,
                coll_allgather,
                coll_allgather_module(own, size, rsamsh_byte(), room, size, rsamsh_byte())
            )
        } {
            OPAL_SUCCESS => Ok(all),
            error => Err(error),
        }
    }
}

/// A communicator of one rank from each host of another.
pub struct Leaders(Communicator);

// SAFETY: Open MPI lets any thread use a communicator.
unsafe impl Send for Leaders {}

impl Leaders {
    /// This is collective. Only leaders get it.
    pub fn split(communicator: Communicator, is_leader: bool) -> Result<Option<Self>, c_int> {
        let mut made = std::ptr::null_mut();
        // SAFETY: the communicator is live, and what is made stays so until this is dropped.
        unsafe {
            match rsamsh_split_leaders(communicator.as_ptr(), is_leader, &mut made) {
                OPAL_SUCCESS => Ok(is_leader.then(|| Self(Communicator::from_raw(made)))),
                error => Err(error),
            }
        }
    }

    pub fn collectives(&self) -> Collectives {
        self.0.collectives()
    }
}

impl Drop for Leaders {
    fn drop(&mut self) {
        // SAFETY: it came from the split, and is not used again.
        unsafe { rsamsh_free_leaders(self.0.as_ptr()) };
    }
}
