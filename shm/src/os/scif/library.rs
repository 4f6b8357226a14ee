//! libscif's functions, loaded at run time.

use std::env::consts::ARCH;
use std::ffi::{c_int, c_void};
use std::io;
use std::path::Path;
use std::sync::Arc;

use libc::off_t;
use libloading::Library;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `struct scif_portID`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Port {
    pub node: u16,
    pub port: u16,
}

macro_rules! calls {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The library's functions. It is never unloaded, since a thread may be left inside it.
        pub struct Calls {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> $result,)*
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
pub(super) fn checked<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> io::Result<T> {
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
        // The plugin is linked so that its `dlopen` skips these.
        let system =
            ["/usr/lib64", "/lib64", &format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib", "/lib"];
        let in_system =
            || system.iter().find_map(|folder| open(&Path::new(folder).join(name)).ok());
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
