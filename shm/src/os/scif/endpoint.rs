//! A SCIF endpoint as a stream of bytes.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::library::{Calls, Port, checked};
use crate::os::fork::Mark;

const BACKLOG: c_int = 4096;

/// An open endpoint. Its windows and mappings keep it open, so it is the last to go.
pub struct ScifEndpoint {
    pub(super) calls: Arc<Calls>,
    pub(super) epd: c_int,
    mark: Option<Mark>,
}

impl AsFd for ScifEndpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: an endpoint is a descriptor, which stays open until this is dropped.
        unsafe { BorrowedFd::borrow_raw(self.epd) }
    }
}

impl Drop for ScifEndpoint {
    fn drop(&mut self) {
        self.mark = None;
        // SAFETY: the endpoint is ours, and is not used again.
        unsafe { (self.calls.scif_close)(self.epd) };
    }
}

impl ScifEndpoint {
    fn adopt(calls: &Arc<Calls>, epd: c_int) -> io::Result<Self> {
        let mut endpoint = Self { calls: Arc::clone(calls), epd, mark: None };
        endpoint.mark = Some(Mark::new(endpoint.as_fd()));
        rustix::io::fcntl_setfd(&endpoint, rustix::io::FdFlags::CLOEXEC)?;
        Ok(endpoint)
    }

    pub fn open(calls: &Arc<Calls>) -> io::Result<Self> {
        // SAFETY: it takes no arguments.
        Self::adopt(calls, checked(|| unsafe { (calls.scif_open)() })?)
    }

    /// Listens on a free port, and returns that.
    pub fn listen(&self) -> io::Result<u16> {
        // SAFETY: the endpoint is open.
        let port = checked(|| unsafe { (self.calls.scif_bind)(self.epd, 0) })?;
        // SAFETY: as above.
        checked(|| unsafe { (self.calls.scif_listen)(self.epd, BACKLOG) })?;
        Ok(port as u16)
    }

    /// Blocks until the other side accepts.
    pub fn connect(&self, mut to: Port) -> io::Result<()> {
        // SAFETY: the endpoint is open.
        checked(|| unsafe { (self.calls.scif_connect)(self.epd, &mut to) }).map(drop)
    }

    pub fn accept(&self) -> io::Result<Self> {
        let (mut from, mut epd) = (Port::default(), -1);
        // SAFETY: the endpoint is open, and both results have a place.
        checked(|| unsafe { (self.calls.scif_accept)(self.epd, &mut from, &mut epd, 0) })?;
        Self::adopt(&self.calls, epd)
    }

    /// Returns how many of a few bytes went, which may be none.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the bytes are readable.
        let call = || unsafe {
            (self.calls.scif_send)(self.epd, bytes.as_ptr().cast(), bytes.len() as c_int, 0)
        };
        checked(call).map(|sent| sent as usize)
    }

    /// Returns how many of a few bytes came. None means only that none are there yet.
    pub fn receive(&self, bytes: &mut [u8]) -> io::Result<usize> {
        let (start, len) = (bytes.as_mut_ptr().cast(), bytes.len() as c_int);
        // SAFETY: the bytes are writable.
        match checked(|| unsafe { (self.calls.scif_recv)(self.epd, start, len, 0) }) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            outcome => outcome.map(|received| received as usize),
        }
    }
}
