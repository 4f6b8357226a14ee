//! The table of counters as MPI_T performance variables.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use config::{Counter, Counts};
use opal_sys::{OPAL_SUCCESS, mca_base_pvar_t, rsamsh_register_counter};

static COUNTS: OnceLock<&Counts> = OnceLock::new();

unsafe extern "C" fn read(
    variable: *const mca_base_pvar_t,
    value: *mut c_void,
    _: *mut c_void,
) -> c_int {
    // SAFETY: `register` put a `&'static Counter` there, and gave the variable this type.
    unsafe { value.cast::<u64>().write_unaligned(COUNTS.wait().get(*(*variable).ctx.cast())) };
    OPAL_SUCCESS
}

/// # Safety
/// Open MPI must be in a call to us that may register variables, and `counts` must always be the same.
pub unsafe fn register(counters: &'static [Counter], counts: &'static Counts) {
    COUNTS.get_or_init(|| counts);
    for counter in counters {
        let [name, help] = [counter.name(), counter.help()]
            .map(|text| CString::new(text).expect("the table has no NUL"));
        let context = ptr::from_ref(counter).cast_mut().cast();
        // SAFETY: Open MPI copies the strings, and only `read` uses the context.
        unsafe { rsamsh_register_counter(name.as_ptr(), help.as_ptr(), Some(read), context) };
    }
}
