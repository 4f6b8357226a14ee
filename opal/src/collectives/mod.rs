//! What collectives need of Open MPI: the functions of its other coll components, for what rsamsh hands back and for
//! setting up windows, and the messages, requests and topologies of rsamsh's own.

pub mod message;
pub mod request;
pub mod topology;

use std::ffi::c_int;
use std::marker::PhantomData;

use opal_sys::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::communicator::{Communicator, Side};
use crate::counts::Count;

/// A communicator with a table of collective functions that are enabled for it. The fields are private, so safe code
/// can call only through a table that [`Collectives::new`] was promised to be valid.
#[derive(Clone, Copy)]
pub struct Collectives<'a> {
    communicator: Communicator,
    table: *const rsamsh_coll_table_t,
    life: PhantomData<&'a rsamsh_coll_table_t>,
}

/// Calls `$function` of a [`Collectives`], with the communicator after the arguments, then any after the semicolon, and
/// then `$module`. It needs an `unsafe` block, in which the arguments must be valid as MPI defines that collective.
#[macro_export]
macro_rules! call_collective {
    ($collectives:expr, $function:ident, $module:ident($($argument:expr),* $(; $($later:expr),*)?)) => {{
        let (communicator, table) = ($collectives.communicator(), $collectives.table());
        (*table).$function.expect("no coll component provides this collective")($($argument,)* communicator.as_ptr(), $($($later,)*)? (*table).$module)
    }};
}

impl Collectives<'_> {
    /// # Safety
    /// The modules in `table` must be enabled for `communicator`, and `table` must stay valid while the result is used.
    pub unsafe fn new(communicator: Communicator, table: *const rsamsh_coll_table_t) -> Self {
        Self { communicator, table, life: PhantomData }
    }

    pub fn communicator(self) -> Communicator {
        self.communicator
    }

    pub fn table(self) -> *const rsamsh_coll_table_t {
        self.table
    }

    /// Gathers `own` from every rank, and returns the values in rank order, or else Open MPI's error code.
    pub fn allgather<T: FromBytes + IntoBytes + Immutable>(self, own: &T) -> Result<Vec<T>, c_int> {
        // On an intercommunicator the values come from the remote group, so that group sizes the buffer.
        let mut all =
            Vec::from_iter(self.communicator.members(Side::Remote).map(|_| T::new_zeroed()));
        let (own, buffer, size) =
            (own.as_bytes().as_ptr().cast(), all.as_mut_ptr().cast(), size_of::<T>() as Count);
        // SAFETY: `all` has one `T` for each rank that sends, any bytes are a valid `T`, and the caller of `new` keeps
        // the table valid.
        match unsafe {
            call_collective!(
                self,
                coll_allgather,
                coll_allgather_module(own, size, rsamsh_byte(), buffer, size, rsamsh_byte())
            )
        } {
            OPAL_SUCCESS => Ok(all),
            error => Err(error),
        }
    }
}

/// Runs `work` with the collectives that `communicator` has at this moment.
pub fn with_collectives<R>(
    communicator: Communicator,
    work: impl FnOnce(Collectives<'_>) -> R,
) -> R {
    // SAFETY: the maker of `communicator` keeps it alive, so its modules stay enabled. The copy of its table outlives
    // `work`.
    unsafe { work(Collectives::new(communicator, &rsamsh_collectives_of(communicator.as_ptr()))) }
}
