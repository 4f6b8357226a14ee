//! The `mca_base_component_t` with which each of rsamsh's components starts.

use std::ffi::{c_char, c_int};

use opal_sys::*;

/// Copies `text` into a C string field of `N` bytes, at compile time.
const fn text<const N: usize>(text: &str) -> [c_char; N] {
    let (mut field, mut at) = ([0; N], 0);
    while at < text.len() {
        field[at] = text.as_bytes()[at] as c_char;
        at += 1;
    }
    field
}

const fn number(digits: &str) -> c_int {
    match c_int::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("a part of the package's version is not a number"),
    }
}

/// An `mca_open_component` that refuses an Open MPI which the plugin was not built for. It prints nothing, since the
/// BTL reports the mismatch once for all components.
pub extern "C" fn open() -> c_int {
    if crate::abi::check().is_ok() { OPAL_SUCCESS } else { OPAL_ERR_NOT_AVAILABLE }
}

/// Builds the header of the component "rsamsh" for version `major.minor` of a framework's interface. The caller fills
/// in the functions.
pub const fn header(
    project: &str,
    framework: &str,
    [major, minor]: [c_int; 2],
) -> mca_base_component_t {
    mca_base_component_t {
        mca_major_version: MCA_BASE_VERSION_MAJOR as c_int,
        mca_minor_version: MCA_BASE_VERSION_MINOR as c_int,
        mca_release_version: MCA_BASE_VERSION_RELEASE as c_int,
        mca_project_name: text(project),
        mca_project_major_version: OPAL_MAJOR_VERSION as c_int,
        mca_project_minor_version: OPAL_MINOR_VERSION as c_int,
        mca_project_release_version: OPAL_RELEASE_VERSION as c_int,
        mca_type_name: text(framework),
        mca_type_major_version: major,
        mca_type_minor_version: minor,
        mca_type_release_version: 0,
        mca_component_name: text("rsamsh"),
        mca_component_major_version: number(env!("CARGO_PKG_VERSION_MAJOR")),
        mca_component_minor_version: number(env!("CARGO_PKG_VERSION_MINOR")),
        mca_component_release_version: number(env!("CARGO_PKG_VERSION_PATCH")),
        mca_open_component: None,
        mca_close_component: None,
        mca_query_component: None,
        mca_register_component_params: None,
        mca_component_flags: 0,
        reserved: [0; _],
    }
}
