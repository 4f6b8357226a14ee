//! The entry points that open and close epochs, and the flushes.

use std::ffi::c_int;

use opal::communicator::members;
use opal::window::Win;
use opal_sys::{ompi_group_t as Group, ompi_win_t as RawWin, *};
use shm::LockMode;

use super::state::window;
use crate::error::code;

/// Whether the call must synchronise. With `MPI_MODE_NOCHECK` the program promises that it need not.
fn is_checked(assertions: c_int) -> bool {
    assertions & RSAMSH_MODE_NOCHECK == 0
}

/// Defines an entry point for each row, which returns the outcome of the expression after `=>` as Open MPI's status.
macro_rules! entries {
    ($($name:ident$(<$constant:ident>)?($($argument:ident: $type:ty),*) => $outcome:expr;)*) => {$(
        pub unsafe extern "C" fn $name$(<const $constant: bool>)?($($argument: $type),*) -> c_int {
            // SAFETY: Open MPI passes one of our windows, keeps it and any group alive during the call, and gives
            // `test` a writable flag.
            code(unsafe { $outcome })
        }
    )*};
}

entries! {
    fence(assertions: c_int, win: *mut RawWin) => window(win).fence(assertions & RSAMSH_MODE_NOSUCCEED == 0);
    start(group: *mut Group, assertions: c_int, win: *mut RawWin) =>
        window(win).ranks(members(group)).and_then(|ranks| window(win).start(ranks, is_checked(assertions)));
    complete(win: *mut RawWin) => window(win).complete();
    post(group: *mut Group, assertions: c_int, win: *mut RawWin) =>
        window(win).ranks(members(group)).and_then(|ranks| window(win).post(&ranks, is_checked(assertions)));
    wait(win: *mut RawWin) => window(win).wait_for_completes();
    test(win: *mut RawWin, is_over: *mut c_int) => window(win).test_completes().map(|over| *is_over = over.into());
    lock(kind: c_int, rank: c_int, assertions: c_int, win: *mut RawWin) => {
        let mode = if kind == RSAMSH_LOCK_EXCLUSIVE { LockMode::Exclusive } else { LockMode::Shared };
        window(win).lock(Win::from_raw(win), rank as usize, mode, is_checked(assertions))
    };
    unlock(rank: c_int, win: *mut RawWin) => window(win).unlock(rank as usize);
    lock_all(assertions: c_int, win: *mut RawWin) => window(win).lock_all(Win::from_raw(win), is_checked(assertions));
    unlock_all(win: *mut RawWin) => window(win).unlock_all();
    sync(win: *mut RawWin) => {
        window(win).sync();
        Ok(())
    };
    flush<IS_REMOTE>(rank: c_int, win: *mut RawWin) =>
        if rank == RSAMSH_PROC_NULL { Ok(()) } else { window(win).flush::<IS_REMOTE>(Some(rank as usize)) };
    flush_all<IS_REMOTE>(win: *mut RawWin) => window(win).flush::<IS_REMOTE>(None);
}
