//! The table of counters as MPI_T performance variables.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use config::{Counter, Counts};
use opal_sys::{OPAL_SUCCESS, mca_base_pvar_t, rsamsh_register_counter};

unsafe extern "C" fn read(
    variable: *const mca_base_pvar_t,
    value: *mut c_void,
    _: *mut c_void,
) -> c_int {
    // SAFETY: `register` put a `&'static AtomicU64` there, and gave the variable this type.
    unsafe {
        value.cast::<u64>().write_unaligned((*(*variable).ctx.cast::<AtomicU64>()).load(Relaxed))
    };
    OPAL_SUCCESS
}

/// # Safety
/// Open MPI must be in a call to us that may register variables.
pub unsafe fn register(counters: &[Counter], counts: &'static Counts) {
    for counter in counters {
        let [name, help] = [counter.name(), counter.help()]
            .map(|text| CString::new(text).expect("the table has no NUL"));
        let context = ptr::from_ref(counts.cell(*counter)).cast_mut().cast();
        // SAFETY: Open MPI copies the strings, and only `read` uses the context.
        unsafe { rsamsh_register_counter(name.as_ptr(), help.as_ptr(), Some(read), context) };
    }
}
