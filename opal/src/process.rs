//! Processes, and the addresses that they publish through the launcher.

use std::ffi::{CStr, CString};
use std::fmt;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use opal_sys::{
    OPAL_SUCCESS, opal_proc_t, rsamsh_job_is_on_one_node, rsamsh_modex_receive, rsamsh_modex_send,
    rsamsh_own_proc, rsamsh_proc_for_name, rsamsh_proc_is_on_node, rsamsh_proc_name,
    rsamsh_ranks_on_node,
};

/// The same in every release, so that ranks of different ones can tell that they differ.
const KEY: &CStr = c"btl.rsamsh.address";

/// How often MPI has started in this process. All ranks of a job start together.
static STARTS: AtomicU32 = AtomicU32::new(0);

/// Must come once each time that MPI starts, before anything is published.
pub fn note_start() {
    STARTS.fetch_add(1, Relaxed);
}

/// The key for the own job, once MPI has started again. Under [`KEY`] the launcher may still give an earlier value.
fn later_key() -> Option<CString> {
    let starts = Some(STARTS.load(Relaxed)).filter(|starts| *starts > 1)?;
    CString::new([KEY.to_bytes(), format!(".{starts}").as_bytes()].concat()).ok()
}

/// A job's number above a rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub u64);

impl Name {
    pub fn job(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// What that process gave to [`publish`], if it runs rsamsh.
    pub fn published(self) -> Option<Vec<u8>> {
        let later = later_key().filter(|_| self.job() == Proc::own().name().job());
        let (key, mut data, mut len) = (later.as_deref().unwrap_or(KEY), ptr::null_mut(), 0);
        // SAFETY: it takes any name, and both results have a place.
        let status = unsafe { rsamsh_modex_receive(key.as_ptr(), self.0, &mut data, &mut len) };
        // SAFETY: on success `data` is `len` bytes from malloc, and ours.
        (status == OPAL_SUCCESS && !data.is_null()).then(|| unsafe {
            let bytes = std::slice::from_raw_parts(data.cast::<u8>(), len).to_vec();
            libc::free(data);
            bytes
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0 as u32)?;
        if self.job() == Proc::own().name().job() { Ok(()) } else { write!(f, " of another job") }
    }
}

/// An `opal_proc_t`. It is used within one call from Open MPI, and never kept.
#[derive(Clone, Copy)]
pub struct Proc(NonNull<opal_proc_t>);

impl Proc {
    /// # Safety
    /// `raw` must be null or a live process.
    pub unsafe fn from_raw(raw: *mut opal_proc_t) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    pub fn own() -> Self {
        // SAFETY: Open MPI always has a live object for the own process.
        unsafe { Self::from_raw(rsamsh_own_proc()) }.expect("there is an own process")
    }

    pub fn named(name: Name) -> Option<Self> {
        // SAFETY: the look-up takes any name, and gives null or a live process.
        unsafe { Self::from_raw(rsamsh_proc_for_name(name.0)) }
    }

    pub fn as_ptr(self) -> *mut opal_proc_t {
        self.0.as_ptr()
    }

    pub fn name(self) -> Name {
        // SAFETY: the process is live.
        Name(unsafe { rsamsh_proc_name(self.as_ptr()) })
    }

    pub fn is_on_node(self) -> bool {
        // SAFETY: the process is live.
        unsafe { rsamsh_proc_is_on_node(self.as_ptr()) }
    }

    /// Whether it is of this job and host.
    pub fn is_neighbour(self) -> bool {
        let own = Self::own().name();
        self.name() == own || (self.name().job() == own.job() && self.is_on_node())
    }
}

/// Must come before the modex is committed. A later call replaces what an earlier one gave.
pub fn publish(address: &[u8]) -> Result<(), Diagnosis> {
    publish_under(KEY, address)?;
    later_key().map_or(Ok(()), |key| publish_under(&key, address))
}

fn publish_under(key: &CStr, address: &[u8]) -> Result<(), Diagnosis> {
    // SAFETY: the key is a C string, and the bytes are copied.
    match unsafe { rsamsh_modex_send(key.as_ptr(), address.as_ptr().cast(), address.len()) } {
        OPAL_SUCCESS => Ok(()),
        status => Err(Cause::Other
            .of(format_args!("the launcher did not take this rank's address (error {status})"))),
    }
}

/// Those of this job, with the own.
pub fn ranks_on_node() -> usize {
    // SAFETY: it reads what the launcher has said before any component opens.
    unsafe { rsamsh_ranks_on_node() as usize }
}

pub fn job_is_on_one_node() -> bool {
    // SAFETY: it only asks the launcher, which is up before any BTL.
    unsafe { rsamsh_job_is_on_one_node() }
}

/// The caches and sockets that this process is bound to, such as `SK0:L32:L25:NM1`, if the launcher tells.
pub fn locality() -> Option<String> {
    // SAFETY: it gives null, or a C string from malloc that is ours.
    unsafe {
        let text = NonNull::new(opal_sys::rsamsh_locality())?;
        let copy = CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned();
        libc::free(text.as_ptr().cast());
        Some(copy)
    }
}
