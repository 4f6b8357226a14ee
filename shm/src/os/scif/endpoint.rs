//! A SCIF endpoint, used like a stream socket: listen, connect, accept, send and receive.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::library::{Calls, Port, checked};
use crate::os::fork::Mark;

const LISTEN_QUEUE: c_int = 4096;

/// An open SCIF endpoint. Its windows and mappings each hold an `Arc` of it, so it is closed after them.
pub struct ScifEndpoint {
    pub(super) calls: Arc<Calls>,
    pub(super) epd: c_int,
    mark: Option<Mark>,
}

impl AsFd for ScifEndpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: a SCIF endpoint is a file descriptor, and `epd` stays open until `self` is dropped.
        unsafe { BorrowedFd::borrow_raw(self.epd) }
    }
}

impl Drop for ScifEndpoint {
    fn drop(&mut self) {
        self.mark = None;
        // SAFETY: this value owns `epd`, which is open, and nothing uses it after the drop.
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
        // SAFETY: `scif_open` takes no arguments and has no preconditions.
        Self::adopt(calls, checked(|| unsafe { (calls.scif_open)() })?)
    }

    /// Listens on a port that the driver picks, and returns the port's number.
    pub fn listen(&self) -> io::Result<u16> {
        // SAFETY: `scif_bind` takes no pointer, and `epd` is open for as long as `self` lives.
        let port = checked(|| unsafe { (self.calls.scif_bind)(self.epd, 0) })?;
        // SAFETY: `scif_listen` takes no pointer, and `epd` is open for as long as `self` lives.
        checked(|| unsafe { (self.calls.scif_listen)(self.epd, LISTEN_QUEUE) })?;
        Ok(port as u16)
    }

    /// Connects to the port `to`, and blocks until its listener accepts.
    pub fn connect(&self, mut to: Port) -> io::Result<()> {
        // SAFETY: `epd` is open for as long as `self` lives, and `to` outlives the call.
        checked(|| unsafe { (self.calls.scif_connect)(self.epd, &mut to) }).map(drop)
    }

    pub fn accept(&self) -> io::Result<Self> {
        let (mut from, mut epd) = (Port::default(), -1);
        // SAFETY: `self.epd` is open, and the call writes only the local variables `from` and `epd`.
        checked(|| unsafe { (self.calls.scif_accept)(self.epd, &mut from, &mut epd, 0) })?;
        Self::adopt(&self.calls, epd)
    }

    /// Sends a short message without blocking, and returns how many of its bytes were sent, which may be 0.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: `epd` is open, and the call reads at most `bytes.len()` bytes of the borrowed slice.
        let call = || unsafe {
            (self.calls.scif_send)(self.epd, bytes.as_ptr().cast(), bytes.len() as c_int, 0)
        };
        checked(call).map(|sent| sent as usize)
    }

    /// Receives into a short buffer without blocking, and returns the number of bytes. Unlike for a socket, 0 means
    /// that nothing has arrived yet, and a hang-up is an error.
    pub fn receive(&self, bytes: &mut [u8]) -> io::Result<usize> {
        let (start, len) = (bytes.as_mut_ptr().cast(), bytes.len() as c_int);
        // SAFETY: `epd` is open, and the call writes at most `len` bytes of the mutably borrowed slice.
        match checked(|| unsafe { (self.calls.scif_recv)(self.epd, start, len, 0) }) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            outcome => outcome.map(|received| received as usize),
        }
    }
}
