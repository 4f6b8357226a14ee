//! Registers rsamsh's counters as MPI_T performance variables.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use config::{Counter, Counts};
use opal_sys::{OPAL_SUCCESS, mca_base_pvar_t, rsamsh_register_counter};

static COUNTS: OnceLock<&Counts> = OnceLock::new();

/// The callback by which MPI_T reads one counter.
unsafe extern "C" fn read(
    variable: *const mca_base_pvar_t,
    value: *mut c_void,
    _: *mut c_void,
) -> c_int {
    // SAFETY: `register` stored a `&'static Counter` in `ctx`, and declared the variable as 64 bits, so `value` has
    // space for a `u64`.
    unsafe { value.cast::<u64>().write_unaligned(COUNTS.wait().get(*(*variable).ctx.cast())) };
    OPAL_SUCCESS
}

/// Registers each of `counters`, whose values are in `counts`.
///
/// # Safety
/// Open MPI must be starting, on one thread, and every call must pass the same `counts`.
pub unsafe fn register(counters: &'static [Counter], counts: &'static Counts) {
    COUNTS.get_or_init(|| counts);
    for counter in counters {
        let [name, help] = [counter.name(), counter.help()]
            .map(|text| CString::new(text).expect("a counter's name or help contains a NUL"));
        let context = ptr::from_ref(counter).cast_mut().cast();
        // SAFETY: Open MPI copies both strings during the call. `context` is a static, which only `read` follows.
        unsafe { rsamsh_register_counter(name.as_ptr(), help.as_ptr(), Some(read), context) };
    }
}
