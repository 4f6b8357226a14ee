//! What the wrappers in `profile.c` call.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use opal::communicator::{Communicator, member};
use opal::functions::Functions;
use opal::process::{self, Name, Proc};
use opal_sys::*;
use profile::{Entry, Kind, Transfer};

use super::{persistent, receives};
use crate::core::Runtime;
use crate::slot::RUNTIME;

/// Each holds a return address above the row of its function, so that most calls need no search.
static ROWS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; _];
/// This process's name, which Open MPI takes longer to give.
static OWN: AtomicU64 = AtomicU64::new(0);

static PROFILER: rsamsh_profiler = rsamsh_profiler {
    enter: Some(enter),
    leave: Some(leave),
    leave_test: Some(leave_test),
    message: Some(message),
    buffer: Some(buffer),
    receiving: Some(receiving),
    posted: Some(receives::follow),
    received: Some(received),
    access: Some(access),
    persisted: Some(persistent::adopt),
    initialized: Some(initialized),
    finalizing: Some(finalizing),
};

/// The profile of an open runtime. Dropping it restores Open MPI's entries.
pub struct Profiling {
    wrapping: Once,
}

impl Profiling {
    /// Open MPI must be starting, which the one caller guarantees.
    pub(crate) fn start() -> Self {
        OWN.store(Proc::own().name().0, Relaxed);
        // The last row is for calls whose function cannot be told.
        let rows = Functions::get().count() + 1;
        profile::start(rows, process::job_size(), opal::progress::uses_threads());
        // SAFETY: the runtime opens while Open MPI starts on one thread, and the callbacks are a static.
        unsafe { rsamsh_profile_begin(&PROFILER) };
        Self { wrapping: Once::new() }
    }
}

impl Drop for Profiling {
    fn drop(&mut self) {
        if self.wrapping.is_completed() {
            // SAFETY: the runtime closes while no other thread is in Open MPI.
            unsafe { rsamsh_unprofile_messages() };
        }
    }
}

impl Runtime {
    /// Has the profile see the calls of the PML, if there is a profile and it does not yet.
    ///
    /// # Safety
    /// No other thread may be in Open MPI, and all other wrappers of those calls must be in place.
    pub unsafe fn profile_messages(&self) {
        // SAFETY: the caller keeps other threads away from the tables.
        self.profiling
            .iter()
            .for_each(|it| it.wrapping.call_once(|| unsafe { rsamsh_profile_messages() }));
    }
}

/// The row of the MPI function whose code has `address`.
#[inline(always)]
fn row_at(address: usize) -> Option<u16> {
    let (place, key) = (&ROWS[address / 4 % ROWS.len()], (address as u64) << u16::BITS);
    let known = place.load(Relaxed);
    if known & !u64::from(u16::MAX) == key {
        return Some(known as u16);
    }
    let row = Functions::get().at(address)? as u16;
    place.store(key | u64::from(row), Relaxed);
    Some(row)
}

/// Whether the entry `name` is the work of the MPI `function` itself, although it was called from elsewhere. A component
/// such as coll/cuda may stand above rsamsh's, and Open MPI 6.0 has `MPI_Sendrecv` in a function of its own.
fn is_work_of(name: &str, function: &str) -> bool {
    let function = function.trim_start_matches("MPI_").trim_end_matches("_c");
    function.starts_with("Sendrecv")
        || name.strip_prefix("coll_").is_some_and(|name| name.eq_ignore_ascii_case(function))
}

unsafe extern "C" fn enter(return_address: *const c_void, kind: rsamsh_entry, name: *const c_char) {
    const KINDS: [Kind; 6] =
        [Kind::Receive, Kind::Send, Kind::Last, Kind::Test, Kind::Persist, Kind::Last];
    let from_stack = || {
        let functions = Functions::get();
        let row = functions.on_stack().unwrap_or(functions.count());
        // SAFETY: the wrapper passes a string literal.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let is_call = kind == RSAMSH_ENTRY_INDIRECT
            || functions.name(row).is_some_and(|function| is_work_of(&name, function));
        Entry { row: row as u16, kind: if is_call { KINDS[kind as usize] } else { Kind::Step } }
    };
    profile::enter(|| {
        row_at(return_address.addr())
            .map_or_else(from_stack, |row| Entry { row, kind: KINDS[kind as usize] })
    });
}

extern "C" fn leave(is_vain: bool) {
    profile::leave(is_vain);
}

extern "C" fn leave_test(return_address: *const c_void, is_vain: bool) -> *mut rsamsh_repeats {
    const _: () = assert!(size_of::<rsamsh_repeats>() == size_of::<profile::Repeats>());
    profile::leave(is_vain);
    profile::allow_repeats(return_address.addr()).cast_mut().cast()
}

/// The rank that the profile gives to `peer`, or `None` for a process of another job.
#[inline]
pub fn rank_of(peer: Option<Name>) -> Option<u32> {
    peer?.rank_beside(Name(OWN.load(Relaxed)))
}

unsafe extern "C" fn message(communicator: *mut ompi_communicator_t, rank: c_int, bytes: usize) {
    // SAFETY: the wrapper passes the communicator of the call, which Open MPI keeps alive.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    let is_left = !RUNTIME.get().is_some_and(|runtime| runtime.carries(communicator, rank));
    profile::note(Transfer::Message {
        to: rank_of(communicator.peer(rank)),
        bytes: bytes as u64,
        is_left,
    });
}

extern "C" fn buffer(bytes: usize) {
    profile::note(Transfer::Buffer(bytes as u64));
}

extern "C" fn receiving(room: usize) {
    profile::note(Transfer::Receive(room as u64));
}

unsafe extern "C" fn received(status: *const ompi_status_public_t) {
    // SAFETY: the wrapper passes the status that the receive has filled in.
    profile::note(Transfer::Received(unsafe { (*status)._ucount } as u64));
}

unsafe extern "C" fn access(group: *const ompi_group_t, rank: c_int, sent: usize, fetched: usize) {
    let bytes = [sent as u64, fetched as u64];
    profile::note(Transfer::Data(bytes));
    if !group.is_null() {
        // SAFETY: the wrapper passes the group of the call's window, which Open MPI keeps alive.
        profile::note(Transfer::Share(rank_of(unsafe { member(group, rank) }), bytes));
    }
}

extern "C" fn initialized() {
    if let Some(runtime) = RUNTIME.get() {
        // SAFETY: `MPI_Init` has not returned yet, and has put all other wrappers in place.
        unsafe { runtime.profile_messages() };
        profile::restart_clock();
        runtime.check_profile_file();
    }
}

extern "C" fn finalizing(is_spawned: bool) {
    RUNTIME.get().inspect(|runtime| runtime.gather_profile(is_spawned));
}
