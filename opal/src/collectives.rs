//! Open MPI's own collectives.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;

use opal_sys::*;
use shm::{Sink, Source};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::communicator::{Communicator, Side};
use crate::counts::Count;

/// A communicator, and a table of functions for it.
#[derive(Clone, Copy)]
pub struct Collectives<'a> {
    communicator: Communicator,
    table: *const rsamsh_coll_table_t,
    life: PhantomData<&'a rsamsh_coll_table_t>,
}

/// Calls a function of a [`Collectives`] with its module. The arguments must be those that MPI demands.
#[macro_export]
macro_rules! call_collective {
    ($collectives:expr, $function:ident, $module:ident($($argument:expr),*)) => {{
        let (communicator, table) = ($collectives.communicator(), $collectives.table());
        (*table).$function.expect("Open MPI has checked it")($($argument,)* communicator.as_ptr(), (*table).$module)
    }};
}

impl Collectives<'_> {
    /// # Safety
    /// `table` must have been enabled for `communicator`, and be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn new(communicator: Communicator, table: *const rsamsh_coll_table_t) -> Self {
        Self { communicator, table, life: PhantomData }
    }

    #[inline(always)]
    pub fn communicator(self) -> Communicator {
        self.communicator
    }

    #[inline(always)]
    pub fn table(self) -> *const rsamsh_coll_table_t {
        self.table
    }

    /// Everyone's `own`, by rank. It fails with an error of Open MPI's.
    pub fn allgather<T: FromBytes + IntoBytes + Immutable>(self, own: &T) -> Result<Vec<T>, c_int> {
        let mut all =
            Vec::from_iter(self.communicator.members(Side::Remote).map(|_| T::new_zeroed()));
        let (own, buffer, size) =
            (own.as_bytes().as_ptr().cast(), all.as_mut_ptr().cast(), size_of::<T>() as Count);
        // SAFETY: there is room for each member's, and any bytes are valid.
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
    // SAFETY: a `Communicator` is live, so Open MPI keeps the modules of its table enabled.
    unsafe { work(Collectives::new(communicator, &rsamsh_collectives_of(communicator.as_ptr()))) }
}

/// Sends some bytes to one rank and receives some from another, at once, among the messages of a blocking collective.
/// It fails with an error of Open MPI's.
pub fn exchange(
    communicator: Communicator,
    send: Option<(usize, Source<'_>)>,
    receive: Option<(usize, Sink<'_>)>,
) -> Result<(), c_int> {
    let (to, data, len) = send.map_or((RSAMSH_PROC_NULL, ptr::null(), 0), |(to, data)| {
        (to as c_int, data.as_ptr(), data.len())
    });
    let (from, buffer, buffer_len) = receive
        .map_or((RSAMSH_PROC_NULL, ptr::null_mut(), 0), |(from, buffer)| {
            (from as c_int, buffer.as_ptr(), buffer.len())
        });
    // SAFETY: both buffers are borrowed until the call returns, by when its send and its receive are complete.
    match unsafe {
        rsamsh_exchange(
            communicator.as_ptr(),
            to,
            data.cast(),
            len,
            from,
            buffer.cast(),
            buffer_len,
        )
    } {
        OPAL_SUCCESS => Ok(()),
        error => Err(error),
    }
}
