//! The table of tunables as MCA variables. They are registered as strings and parsed by `config`,
//! because Open MPI's own parser takes `64KiB` or `lots` for some number without a word.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use config::{BadValue, PARAMETERS, Settings};
use opal_sys::{mca_base_component_t, rsamsh_register_string};

/// Open MPI keeps a string of its own in each of these.
static VALUES: [AtomicPtr<c_char>; PARAMETERS.len()] =
    [const { AtomicPtr::new(ptr::null_mut()) }; PARAMETERS.len()];

/// # Safety
/// Open MPI must be registering the parameters of `component`.
pub unsafe fn register(component: *const mca_base_component_t) {
    for (parameter, value) in PARAMETERS.iter().zip(&VALUES) {
        let help = format!("{} Must be {}.", parameter.help, (parameter.allowed)());
        let [name, help, default] = [parameter.name, &help, parameter.default]
            .map(|text| CString::new(text).expect("the table has no NUL"));
        value.store(default.as_ptr().cast_mut(), Relaxed);
        // SAFETY: the storage is static, and Open MPI copies the three strings.
        unsafe { rsamsh_register_string(component, name.as_ptr(), help.as_ptr(), value.as_ptr()) };
        // If registering failed, our default is still there, and is about to be freed.
        let _ =
            value.compare_exchange(default.as_ptr().cast_mut(), ptr::null_mut(), Relaxed, Relaxed);
    }
}

/// The values that the user gave, and the defaults of the rest.
pub fn read() -> Result<Settings, BadValue> {
    let mut settings = Settings::default();
    for (parameter, value) in PARAMETERS.iter().zip(&VALUES) {
        let text = value.load(Relaxed);
        if !text.is_null() {
            // SAFETY: Open MPI keeps a C string there, and clears the pointer when it frees it.
            parameter.set(&mut settings, &unsafe { CStr::from_ptr(text) }.to_string_lossy())?;
        }
    }
    Ok(settings)
}
