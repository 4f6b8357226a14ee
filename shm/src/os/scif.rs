//! libscif, loaded at run time. Nothing here blocks but `connect` and `settle`.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use libc::off_t;
use libloading::Library;

use super::bytes::Exposed;
use super::fork::Mark;
use super::region::Region;

const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const FENCE_INIT_SELF: c_int = 1;
const SIGNAL_LOCAL: c_int = 0x10;
const BACKLOG: c_int = 4096;

/// The plugin is linked so that its `dlopen` skips these folders.
const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/lib64", "/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib", "/lib"];

/// `struct scif_portID`
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    zerocopy::FromBytes,
    zerocopy::Immutable,
    zerocopy::IntoBytes,
)]
#[repr(C)]
pub struct Port {
    pub node: u16,
    pub port: u16,
}

macro_rules! calls {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The library's functions. It is never unloaded, since a thread may be left inside it.
        pub struct Calls {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Calls {
            fn of(library: Library) -> Result<Self, libloading::Error> {
                let library = std::mem::ManuallyDrop::new(library);
                // SAFETY: these are the types in scif.h.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

calls! {
    scif_get_nodeIDs(*mut u16, c_int, *mut u16) -> c_int;
    scif_open() -> c_int;
    scif_close(c_int) -> c_int;
    scif_bind(c_int, u16) -> c_int;
    scif_listen(c_int, c_int) -> c_int;
    scif_connect(c_int, *mut Port) -> c_int;
    scif_accept(c_int, *mut Port, *mut c_int, c_int) -> c_int;
    scif_send(c_int, *const c_void, c_int, c_int) -> c_int;
    scif_recv(c_int, *mut c_void, c_int, c_int) -> c_int;
    scif_register(c_int, *mut c_void, usize, off_t, c_int, c_int) -> off_t;
    scif_unregister(c_int, off_t, usize) -> c_int;
    scif_mmap(*mut c_void, usize, c_int, c_int, c_int, off_t) -> *mut c_void;
    scif_munmap(*mut c_void, usize) -> c_int;
    scif_vreadfrom(c_int, *mut c_void, usize, off_t, c_int) -> c_int;
    scif_vwriteto(c_int, *const c_void, usize, off_t, c_int) -> c_int;
    scif_fence_mark(c_int, c_int, *mut c_int) -> c_int;
    scif_fence_wait(c_int, c_int) -> c_int;
    scif_fence_signal(c_int, off_t, u64, off_t, u64, c_int) -> c_int;
}

/// Makes a call until no signal interrupts it.
fn checked<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        let result = call();
        if result != T::from(-1) {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

impl Calls {
    pub fn load(name: &str) -> io::Result<Arc<Self>> {
        // SAFETY: the user named this file as libscif, and so vouches for its initialisers.
        let open = |path: &Path| unsafe { Library::new(path) };
        let in_system =
            || SYSTEM_FOLDERS.iter().find_map(|folder| open(&Path::new(folder).join(name)).ok());
        let library = open(name.as_ref()).or_else(|error| in_system().ok_or(error));
        library.and_then(Self::of).map(Arc::new).map_err(io::Error::other)
    }

    /// The node that this process runs on.
    pub fn own_node(&self) -> io::Result<u16> {
        let mut node = 0;
        // SAFETY: the list may be null if it is empty.
        checked(|| unsafe { (self.scif_get_nodeIDs)(std::ptr::null_mut(), 0, &mut node) })?;
        Ok(node)
    }
}

/// An open endpoint. Its windows and mappings keep it open, so it is the last to go.
pub struct Endpoint {
    calls: Arc<Calls>,
    epd: c_int,
    mark: Option<Mark>,
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: an endpoint is a descriptor, which stays open until this is dropped.
        unsafe { BorrowedFd::borrow_raw(self.epd) }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.mark = None;
        // SAFETY: the endpoint is ours, and is not used again.
        unsafe { (self.calls.scif_close)(self.epd) };
    }
}

impl Endpoint {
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
    endpoint: Arc<Endpoint>,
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

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let Endpoint { calls, epd, .. } = &*self.endpoint;
        // SAFETY: this is a whole window. A failure means that the connection took it along.
        let _ = checked(|| unsafe { (calls.scif_unregister)(*epd, self.offset, self.len) });
    }
}

struct Mapped {
    endpoint: Arc<Endpoint>,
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
