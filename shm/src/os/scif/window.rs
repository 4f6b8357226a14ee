//! Memory that the other end of a SCIF connection can reach, and copies to and from it.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;

use libc::off_t;

use super::ScifEndpoint;
use super::library::checked;
use crate::os::bytes::Exposed;
use crate::os::region::Region;

const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const FENCE_INIT_SELF: c_int = 1;
const SIGNAL_LOCAL: c_int = 0x10;

impl ScifEndpoint {
    /// Lets the other side reach the pages that hold `bytes`, which must outlive the window.
    pub fn lend(self: &Arc<Self>, bytes: &Exposed) -> io::Result<Window> {
        let access =
            if matches!(bytes, Exposed::Outgoing(_)) { PROT_READ } else { PROT_READ | PROT_WRITE };
        self.register(bytes.as_source().as_ptr(), bytes.as_source().len(), access, None)
    }

    /// Lets the other side map `region`, or a fence write to it.
    pub fn share(self: &Arc<Self>, region: &Region) -> io::Result<Window> {
        self.register(region.address(0), region.len(), PROT_READ | PROT_WRITE, Some(region.clone()))
    }

    fn register(
        self: &Arc<Self>,
        start: *const u8,
        len: usize,
        access: c_int,
        region: Option<Region>,
    ) -> io::Result<Window> {
        let page = rustix::param::page_size();
        let lead = start.addr() % page;
        let (pages, len) =
            (start.wrapping_sub(lead).cast_mut().cast(), (lead + len).next_multiple_of(page));
        // SAFETY: the bytes may be used so until the window is dropped, and peers keep to them.
        let offset =
            checked(|| unsafe { (self.calls.scif_register)(self.epd, pages, len, 0, access, 0) })?;
        Ok(Window { endpoint: Arc::clone(self), offset, len, lead, _region: region })
    }

    /// Maps a window of the other side's.
    pub fn map(self: &Arc<Self>, offset: u64, len: usize) -> io::Result<Region> {
        let (anywhere, access) = (std::ptr::null_mut(), PROT_READ | PROT_WRITE);
        // SAFETY: the library picks the address, so nothing is replaced.
        let call = || unsafe {
            (self.calls.scif_mmap)(anywhere, len, access, 0, self.epd, offset as off_t)
        };
        let start = checked(|| call().expose_provenance() as isize)? as usize;
        let owner = Box::new(Mapped { endpoint: Arc::clone(self), start, len });
        // SAFETY: these pages stay mapped until their owner is dropped.
        unsafe { Region::from_raw(std::ptr::with_exposed_provenance_mut(start), len, owner) }
    }

    /// Starts to copy `bytes` to or from the other side's window at `offset`. They are in use until a
    /// later [`Self::signal`] has come, or [`Self::settle`] has returned.
    pub fn transfer(&self, bytes: &Exposed, offset: u64) -> io::Result<()> {
        let (epd, len, offset) = (self.epd, bytes.as_source().len(), offset as off_t);
        // SAFETY: exposed bytes stay valid while they are in use, and no reference covers a sink.
        let call = || unsafe {
            match bytes {
                Exposed::Outgoing(source) => {
                    (self.calls.scif_vwriteto)(epd, source.as_ptr().cast(), len, offset, 0)
                }
                Exposed::Incoming(sink) => {
                    (self.calls.scif_vreadfrom)(epd, sink.as_ptr().cast(), len, offset, 0)
                }
            }
        };
        checked(call).map(drop)
    }

    /// Has `value` stored in our own window at `offset` once the transfers so far have finished.
    pub fn signal(&self, offset: u64, value: u64) -> io::Result<()> {
        let flags = FENCE_INIT_SELF | SIGNAL_LOCAL;
        // SAFETY: the library checks that the word lies in a window.
        checked(|| unsafe {
            (self.calls.scif_fence_signal)(self.epd, offset as off_t, value, 0, 0, flags)
        })
        .map(drop)
    }

    /// Blocks until the transfers so far have finished, or never will.
    pub fn settle(&self) {
        let mut mark = 0;
        // SAFETY: the endpoint is open, and the mark has a place.
        if checked(|| unsafe { (self.calls.scif_fence_mark)(self.epd, FENCE_INIT_SELF, &mut mark) })
            .is_ok()
        {
            // SAFETY: the endpoint is open. A failure means that the connection has ended.
            let _ = checked(|| unsafe { (self.calls.scif_fence_wait)(self.epd, mark) });
        }
    }
}

/// Pages that are registered on one connection until this is dropped.
pub struct Window {
    endpoint: Arc<ScifEndpoint>,
    offset: off_t,
    len: usize,
    /// The bytes of the first page that come before those that were asked for.
    lead: usize,
    _region: Option<Region>,
}

impl Window {
    /// What the first byte is called on this connection.
    pub fn offset(&self) -> u64 {
        self.offset as u64 + self.lead as u64
    }

    pub(crate) fn endpoint(&self) -> &Arc<ScifEndpoint> {
        &self.endpoint
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let ScifEndpoint { calls, epd, .. } = &*self.endpoint;
        // SAFETY: this is a whole window. A failure means that the connection took it along.
        let _ = checked(|| unsafe { (calls.scif_unregister)(*epd, self.offset, self.len) });
    }
}

struct Mapped {
    endpoint: Arc<ScifEndpoint>,
    start: usize,
    len: usize,
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: this is a whole mapping, and the last `Region` on it has gone.
        unsafe {
            (self.endpoint.calls.scif_munmap)(
                std::ptr::with_exposed_provenance_mut(self.start),
                self.len,
            )
        };
    }
}
