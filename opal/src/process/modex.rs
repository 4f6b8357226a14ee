//! Publishes this rank's address, and fetches those of other ranks, through the modex: the launcher's key-value store.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use config::{Cause, Diagnosis};
use opal_sys::{OPAL_SUCCESS, rsamsh_modex_receive, rsamsh_modex_send};

use super::identity::{Name, Proc};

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

impl Name {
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
