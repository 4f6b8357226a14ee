//! Calls the collectives of Open MPI's other components, for what rsamsh hands back and for setting up teams and
//! windows.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;

use opal_sys::*;
use shm::{Sink, Source};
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

/// Calls `$function` of a [`Collectives`], appending the communicator and `$module` to the arguments. It needs an
/// `unsafe` block, in which the arguments must be valid as MPI defines that collective.
#[macro_export]
macro_rules! call_collective {
    ($collectives:expr, $function:ident, $module:ident($($argument:expr),*)) => {{
        let (communicator, table) = ($collectives.communicator(), $collectives.table());
        (*table).$function.expect("no coll component provides this collective")($($argument,)* communicator.as_ptr(), (*table).$module)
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

/// One half of an [`exchange`].
pub struct Half<B> {
    /// The other end's rank in the communicator.
    pub rank: usize,
    /// The bytes to send, or the place for those that arrive.
    pub buffer: B,
}

/// Works like `MPI_Sendrecv` on bytes, with a tag that only blocking collectives use. A half that is `None` is
/// skipped. Fails with Open MPI's error code.
pub fn exchange(
    communicator: Communicator,
    send: Option<Half<Source<'_>>>,
    receive: Option<Half<Sink<'_>>>,
) -> Result<(), c_int> {
    let (to, data, len) = send
        .map_or((RSAMSH_PROC_NULL, ptr::null(), 0), |Half { rank, buffer }| {
            (rank as c_int, buffer.as_ptr(), buffer.len())
        });
    let (from, buffer, buffer_len) = receive
        .map_or((RSAMSH_PROC_NULL, ptr::null_mut(), 0), |Half { rank, buffer }| {
            (rank as c_int, buffer.as_ptr(), buffer.len())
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
