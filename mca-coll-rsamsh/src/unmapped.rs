//! Reads a peer's desk or zero-copy buffer by a one-sided get, for when mapping it has failed.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use engine::{Trusted, Work};
use runtime::{Runtime, Token};
use shm::{PeerId, Sink};

/// Returns a copy of the `len` bytes at `address` in `peer`, which must have published them in the current step. If the
/// get fails, the job ends.
#[cold]
pub fn fetch(runtime: &Runtime, peer: PeerId, address: u64, len: usize) -> Vec<u8> {
    let (mut copy, is_done) = (vec![0; len], AtomicBool::new(false));
    // SAFETY: `flag` is the address of `is_done`, which stays on the stack because this function waits for the store.
    let done = |flag, _| unsafe {
        (*std::ptr::with_exposed_provenance::<AtomicBool>(flag)).store(true, Release)
    };
    let token =
        Token::Internal { to: peer, done, number: (&raw const is_done).expose_provenance() };
    // SAFETY: the peer keeps published bytes unchanged until this rank finishes the step. `copy` is neither touched nor
    // dropped until the get has completed.
    let task =
        unsafe { Trusted::new(address, Work::Get(Sink::from_raw(copy.as_mut_ptr(), len)), token) };
    let would_retry = false;
    runtime.start(task, would_retry);
    runtime.wait_for_service(
        runtime.reason_for("a collective, to fetch bytes that cannot be mapped", peer),
        || is_done.load(Acquire),
    );
    copy
}
