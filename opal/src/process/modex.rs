//! Publishes this rank's address, and fetches those of other ranks, through the modex: the launcher's key-value store.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use opal_sys::{OPAL_SUCCESS, rsamsh_modex_receive, rsamsh_modex_send};

use super::identity::{Name, Proc};

/// The modex key of a rank's address. It is the same in every release, so that ranks of different releases find each
/// other's address and can report the mismatch.
const KEY: &CStr = c"btl.rsamsh.address";

/// How many times MPI has started in this process, which sessions allow more than once. All ranks of a job start
/// together, so they count alike.
static STARTS: AtomicU32 = AtomicU32::new(0);

/// Counts a start of MPI. Call it once for each start, before [`publish`].
pub fn note_start() {
    STARTS.fetch_add(1, Relaxed);
}

/// Returns the key that this job's ranks use from MPI's second start on. Under [`KEY`] the launcher may still return
/// the address of an earlier start.
fn later_key() -> Option<CString> {
    let starts = Some(STARTS.load(Relaxed)).filter(|starts| *starts > 1)?;
    CString::new([KEY.to_bytes(), format!(".{starts}").as_bytes()].concat()).ok()
}

impl Name {
    /// Returns the address that this process gave to [`publish`], or `None` if it does not run rsamsh.
    pub fn published(self) -> Option<Vec<u8>> {
        let later = later_key().filter(|_| self.job() == Proc::own().name().job());
        let (key, mut data, mut len) = (later.as_deref().unwrap_or(KEY), ptr::null_mut(), 0);
        // SAFETY: `key` ends with a NUL, an unknown name only gives an error, and `data` and `len` are writable locals.
        let status = unsafe { rsamsh_modex_receive(key.as_ptr(), self.0, &mut data, &mut len) };
        // SAFETY: on success `data` is a `malloc` block of `len` bytes, which the caller of the modex must free.
        (status == OPAL_SUCCESS && !data.is_null()).then(|| unsafe {
            let bytes = std::slice::from_raw_parts(data.cast::<u8>(), len).to_vec();
            libc::free(data);
            bytes
        })
    }
}

/// Publishes this rank's address. Call it before Open MPI commits the modex. A later call replaces the earlier value.
pub fn publish(address: &[u8]) -> Result<(), Diagnosis> {
    publish_under(KEY, address)?;
    later_key().map_or(Ok(()), |key| publish_under(&key, address))
}

fn publish_under(key: &CStr, address: &[u8]) -> Result<(), Diagnosis> {
    // SAFETY: `key` ends with a NUL, and the modex copies `address` during the call.
    match unsafe { rsamsh_modex_send(key.as_ptr(), address.as_ptr().cast(), address.len()) } {
        OPAL_SUCCESS => Ok(()),
        status => Err(Cause::Other
            .of(format_args!("the launcher did not take this rank's address (error {status})"))),
    }
}
