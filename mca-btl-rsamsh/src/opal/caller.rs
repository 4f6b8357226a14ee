//! Which MPI call a poll comes from. Open MPI does not say, so the stack is asked.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;

/// How the names start of the calls that return only once a message has come or gone. The others,
/// such as `MPI_Test` and `MPI_Win_flush`, may poll between pieces of real work.
const BLOCKING: [&str; 16] = [
    "Wait", "Recv", "Send", "Ssend", "Probe", "Mprobe", "Mrecv", "Barrier", "Bcast", "Allg",
    "Allr", "Allt", "Reduce", "Gather", "Scatter", "Neighbor",
];

/// Deep enough for a collective that is built from others.
const FRAMES: usize = 24;

/// Remembers its last answer, since naming the functions of a stack takes far longer than reading it.
#[derive(Default)]
pub struct Caller {
    stack: [usize; FRAMES],
    is_blocking: bool,
}

impl Caller {
    /// A stack that cannot be read counts as not blocking.
    pub fn is_blocking(&mut self) -> bool {
        let mut frames = [ptr::null_mut(); FRAMES];
        // SAFETY: there is room for that many frames.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), FRAMES as i32) };
        let stack = frames.map(<*mut c_void>::addr);
        if std::mem::replace(&mut self.stack, stack) != stack {
            self.is_blocking =
                frames.into_iter().take(depth as usize).find_map(is_blocking) == Some(true);
        }
        self.is_blocking
    }
}

/// `None` if `code` is in no MPI function.
fn is_blocking(code: *mut c_void) -> Option<bool> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and `info` is valid whether it fills it or not.
    let name = unsafe {
        libc::dladdr(code, info.as_mut_ptr());
        info.assume_init().dli_sname
    };
    // SAFETY: it is a C string in a library that is running on this stack.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_str().ok()?;
    let call = name.trim_start_matches('P').strip_prefix("MPI_")?;
    Some(BLOCKING.iter().any(|start| call.starts_with(start)))
}
