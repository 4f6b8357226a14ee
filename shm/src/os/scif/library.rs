//! libscif's functions, loaded with `dlopen` so that rsamsh also builds and runs without the library.

use std::env::consts::ARCH;
use std::ffi::{c_int, c_void};
use std::io;
use std::path::Path;
use std::sync::Arc;

use libc::off_t;
use libloading::Library;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The address of a SCIF endpoint, laid out as libscif's `struct scif_portID`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Port {
    pub node: u16,
    pub port: u16,
}

macro_rules! calls {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// Pointers to libscif's functions. The library is never unloaded, since a thread may still be blocked in it.
        pub struct Calls {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Calls {
            fn of(library: Library) -> Result<Self, libloading::Error> {
                let library = std::mem::ManuallyDrop::new(library);
                // SAFETY: each signature is the one in scif.h, and `ManuallyDrop` keeps the library loaded for good.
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

/// Repeats a libscif `call` while a signal interrupts it, and turns a result of -1 into the error in `errno`.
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
        // SAFETY: loading runs the library's initialisers. `name` comes from the `scif_library` setting, so it is
        // libscif or a file that the user chose in its place.
        let open = |path: &Path| unsafe { Library::new(path) };
        // The plugin is linked so that `dlopen` does not search the system's folders, so they are tried explicitly.
        let system =
            ["/usr/lib64", "/lib64", &format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib", "/lib"];
        let in_system =
            || system.iter().find_map(|folder| open(&Path::new(folder).join(name)).ok());
        let library = open(name.as_ref()).or_else(|error| in_system().ok_or(error));
        library.and_then(Self::of).map(Arc::new).map_err(io::Error::other)
    }

    /// Returns the number of the SCIF node, a host or a card, that this process runs on.
    pub fn own_node(&self) -> io::Result<u16> {
        let mut node = 0;
        // SAFETY: the list of nodes may be null when its length is 0, so the call writes only `node`.
        checked(|| unsafe { (self.scif_get_nodeIDs)(std::ptr::null_mut(), 0, &mut node) })?;
        Ok(node)
    }
}
