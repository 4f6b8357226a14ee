//! Reading what a peer has published or lent, where there was no room to map it.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use engine::{Trusted, Work};
use runtime::{Runtime, Token};
use shm::{PeerId, Sink};

/// A copy of the `len` bytes that `peer` keeps at `address`. If that fails, the job ends.
#[cold]
pub fn fetch(runtime: &Runtime, peer: PeerId, address: u64, len: usize) -> Vec<u8> {
    let (mut copy, is_done) = (vec![0; len], AtomicBool::new(false));
    // SAFETY: the number is the address of the flag, which is waited for.
    let done = |flag, _| unsafe {
        (*std::ptr::with_exposed_provenance::<AtomicBool>(flag)).store(true, Release)
    };
    let token = Token::Own { to: peer, done, number: (&raw const is_done).expose_provenance() };
    // SAFETY: the peer keeps those bytes until this rank has finished the step, and the copy is not touched meanwhile.
    runtime.start(
        unsafe { Trusted::new(address, Work::Get(Sink::from_raw(copy.as_mut_ptr(), len)), token) },
        false,
    );
    runtime.wait_until(
        runtime.reason_for("a collective, to fetch bytes that cannot be mapped", peer),
        || is_done.load(Acquire),
    );
    copy
}
