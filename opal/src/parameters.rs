//! Registers rsamsh's parameters as MCA variables, and reads their values. They are registered as strings and parsed by
//! `config`, because Open MPI's own parser silently turns `64KiB` or `lots` into some number.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use config::{BadValue, Misspelling, PARAMETERS, Settings};
use opal_sys::rsamsh_register_string;

/// The storage of each MCA variable, where Open MPI keeps a pointer to a string that it owns.
static VALUES: [AtomicPtr<c_char>; PARAMETERS.len()] =
    [const { AtomicPtr::new(ptr::null_mut()) }; PARAMETERS.len()];

/// Registers the parameters under the BTL's name, whichever component asks.
///
/// # Safety
/// Open MPI must be starting, on one thread.
pub unsafe fn register() {
    let component = &crate::component::header("opal", "btl", [0, 0]);
    for (parameter, value) in PARAMETERS.iter().zip(&VALUES) {
        let help = format!("{} Must be {}.", parameter.help, (parameter.allowed)());
        let [name, help, default] = [parameter.name, &help, parameter.default].map(|text| {
            CString::new(text).expect("a parameter's name, help or default contains a NUL")
        });
        value.store(default.as_ptr().cast_mut(), Relaxed);
        // SAFETY: `value` is a static, so it outlives the variable, and Open MPI copies the three strings during the
        // call.
        unsafe { rsamsh_register_string(component, name.as_ptr(), help.as_ptr(), value.as_ptr()) };
        // If registering failed, `value` still points to `default`, which is about to be freed, so it is cleared.
        let _ =
            value.compare_exchange(default.as_ptr().cast_mut(), ptr::null_mut(), Relaxed, Relaxed);
    }
}

/// The settings in the environment and in the parameter files that are meant for rsamsh, but name no parameter.
pub fn misspellings() -> Vec<Misspelling> {
    Misspelling::find_all(&crate::selection::string_parameter(c"mca_base_param_files"))
}

/// Parses the values that the user gave, and uses the defaults for the rest.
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
