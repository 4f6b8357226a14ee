//! Leaked memory for the tests' operations, and the unsafe constructors that rely on it.
#![allow(unsafe_code)]

use am_rdma_engine::{AddressSpace, Trusted, Work};
use shm::{Sink, Source};

/// Aligned bytes that are never freed, so no operation can outlive them.
#[derive(Clone, Copy)]
pub struct Bytes {
    start: *mut u8,
    len: usize,
}

impl Bytes {
    pub fn new(content: &[u8]) -> Self {
        let words = vec![0u64; content.len().div_ceil(8)].leak();
        let bytes = Self { start: words.as_mut_ptr().cast(), len: content.len() };
        bytes.sink().put(content.into());
        bytes
    }

    pub fn source(self) -> Source<'static> {
        // SAFETY: `Bytes::new` leaks the bytes, so they are valid for ever, and it keeps no reference to them.
        unsafe { Source::from_raw(self.start, self.len) }
    }

    pub fn sink(self) -> Sink<'static> {
        // SAFETY: `Bytes::new` leaks the bytes, so they are writable for ever, and it keeps no reference to them.
        unsafe { Sink::from_raw(self.start, self.len) }
    }

    pub fn remote(self, offset: u64) -> u64 {
        self.start.expose_provenance() as u64 + offset
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut content = Vec::new();
        self.source().append_to(&mut content);
        content
    }
}

/// The bytes at an address that came from [`Bytes::remote`].
pub fn at(address: u64, len: usize) -> Bytes {
    Bytes { start: std::ptr::with_exposed_provenance_mut(address as usize), len }
}

pub fn address_space() -> AddressSpace {
    // SAFETY: the tests' requests name only leaked `Bytes`, or addresses that the target refuses before it touches
    // them.
    unsafe { AddressSpace::trusting_peers() }
}

pub fn trusted(address: u64, work: Work, token: usize) -> Trusted<usize> {
    // SAFETY: the tests pass only addresses of leaked `Bytes`, or ones that the target refuses before it touches them.
    unsafe { Trusted::new(address, work, token) }
}
