//! SCIF windows, which are pages that the other end of a connection can reach, and DMA copies to and from them.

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
    /// Registers the pages that hold `bytes` for the other side's DMA, read-only if the bytes are outgoing. The bytes
    /// must outlive the window.
    pub fn expose(self: &Arc<Self>, bytes: &Exposed) -> io::Result<Window> {
        let access =
            if matches!(bytes, Exposed::Outgoing(_)) { PROT_READ } else { PROT_READ | PROT_WRITE };
        self.register(bytes.as_source().as_ptr(), bytes.as_source().len(), access, None)
    }

    /// Registers `region` so that the other side can map it, or [`Self::signal`] can write to it.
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
        // SAFETY: `region`, or the caller of `expose`, keeps the bytes valid until the window is dropped. The window is
        // rounded to whole pages, but peers access only the bytes whose offset they are told.
        let offset =
            checked(|| unsafe { (self.calls.scif_register)(self.epd, pages, len, 0, access, 0) })?;
        Ok(Window { endpoint: Arc::clone(self), offset, len, lead, _region: region })
    }

    /// Maps the `len` bytes at `offset` of the other side's registered windows into this process.
    pub fn map(self: &Arc<Self>, offset: u64, len: usize) -> io::Result<Region> {
        let (anywhere, access) = (std::ptr::null_mut(), PROT_READ | PROT_WRITE);
        // SAFETY: the address is null, so libscif picks one and no existing mapping is replaced.
        let call = || unsafe {
            (self.calls.scif_mmap)(anywhere, len, access, 0, self.epd, offset as off_t)
        };
        let start = checked(|| call().expose_provenance() as isize)? as usize;
        let owner = Box::new(Mapped { endpoint: Arc::clone(self), start, len });
        // SAFETY: `scif_mmap` mapped these pages writable, and only dropping `owner` unmaps them.
        unsafe { Region::from_raw(std::ptr::with_exposed_provenance_mut(start), len, owner) }
    }

    /// Starts a DMA copy of `bytes` to or from the other side's window at `offset`. The bytes are in use until the
    /// value of a later [`Self::signal`] has arrived, or [`Self::wait_for_transfers`] has returned.
    pub fn transfer(&self, bytes: &Exposed, offset: u64) -> io::Result<()> {
        let (epd, len, offset) = (self.epd, bytes.as_source().len(), offset as off_t);
        // SAFETY: the maker of an `Exposed` keeps its bytes valid until the transfer ends. The device writes only to a
        // `Sink`, which no Rust reference covers.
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

    /// Has the driver store `value` at `offset` of this side's windows once all transfers started so far have finished.
    pub fn signal(&self, offset: u64, value: u64) -> io::Result<()> {
        let flags = FENCE_INIT_SELF | SIGNAL_LOCAL;
        // SAFETY: the call takes no pointer, and the driver checks that `offset` lies in a registered window.
        checked(|| unsafe {
            (self.calls.scif_fence_signal)(self.epd, offset as off_t, value, 0, 0, flags)
        })
        .map(drop)
    }

    /// Blocks until all transfers started so far have finished, or the connection has ended.
    pub fn wait_for_transfers(&self) {
        let mut mark = 0;
        // SAFETY: `epd` is open for as long as `self` lives, and the call writes only `mark`.
        if checked(|| unsafe { (self.calls.scif_fence_mark)(self.epd, FENCE_INIT_SELF, &mut mark) })
            .is_ok()
        {
            // A failure means that the connection has ended, so no transfer is left to wait for.
            // SAFETY: `epd` is open for as long as `self` lives, and the call takes no pointer.
            let _ = checked(|| unsafe { (self.calls.scif_fence_wait)(self.epd, mark) });
        }
    }
}

/// Pages that are registered on one SCIF connection, until this value is dropped.
pub struct Window {
    endpoint: Arc<ScifEndpoint>,
    offset: off_t,
    len: usize,
    /// How far into the first page the requested bytes start, since only whole pages can be registered.
    lead: usize,
    _region: Option<Region>,
}

impl Window {
    /// The offset by which this connection addresses the first requested byte.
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
        // A failure means that the connection has ended, which removes its windows too.
        // SAFETY: `endpoint` keeps `epd` open, and `offset` and `len` are exactly what `register` registered.
        let _ = checked(|| unsafe { (calls.scif_unregister)(*epd, self.offset, self.len) });
    }
}

/// Owns one mapping from `scif_mmap`, and unmaps it when the last `Region` on it is dropped.
struct Mapped {
    endpoint: Arc<ScifEndpoint>,
    start: usize,
    len: usize,
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: `start` and `len` are those of the whole mapping. Every `Region` on it holds this value through an
        // `Arc`, so none is left.
        unsafe {
            (self.endpoint.calls.scif_munmap)(
                std::ptr::with_exposed_provenance_mut(self.start),
                self.len,
            )
        };
    }
}
