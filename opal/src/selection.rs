//! Which PML Open MPI has selected, and what the user's lists of components say of rsamsh.

use std::ffi::{CStr, c_char};

use config::ComponentList;
use opal_sys::*;

/// A PML above which rsamsh's works.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inner {
    Ob1,
    Ucx,
    /// pml/cm with mtl/ofi.
    Ofi,
}

impl Inner {
    /// The selected PML, or `None` if it is another, or there is none yet.
    pub fn selected() -> Option<Self> {
        // SAFETY: the function only reads libmpi's statics, and checks that libmpi is loaded.
        match unsafe { rsamsh_inner_pml() } {
            RSAMSH_OB1 => Some(Self::Ob1),
            RSAMSH_UCX => Some(Self::Ucx),
            RSAMSH_OFI => Some(Self::Ofi),
            _ => None,
        }
    }

    /// Whether the selected PML has transports of its own, and so sends nothing through rsamsh's BTL.
    pub fn bypasses_btls() -> bool {
        Self::selected().is_some_and(|inner| inner != Self::Ob1)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ob1 => "ob1",
            Self::Ucx => "ucx",
            Self::Ofi => "cm",
        }
    }
}

/// What the list of components for a framework says of rsamsh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mention {
    /// The list is one of components to use, and has rsamsh.
    Included,
    /// The list starts with `^`, and has rsamsh.
    Excluded,
    Absent,
}

impl Mention {
    /// Reads the MCA parameter that is named after `framework`.
    pub fn in_list_of(framework: &CStr) -> Self {
        let text = string_parameter(framework);
        let list = ComponentList::parse(&text);
        match (list.has("rsamsh"), list.is_exclusive) {
            (false, _) => Self::Absent,
            (true, true) => Self::Excluded,
            (true, false) => Self::Included,
        }
    }
}

/// The value of Open MPI's parameter `name`, which must be a framework's list or another string.
pub(crate) fn string_parameter(name: &CStr) -> String {
    // SAFETY: the parameter is a string, so its value is null or a pointer to a C string or null.
    let text = unsafe {
        let value = rsamsh_parameter(name.as_ptr()).cast::<*const c_char>();
        value.as_ref().filter(|text| !text.is_null()).map(|text| CStr::from_ptr(*text))
    };
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether HCOLL or UCC may do collectives, through transports of their own.
pub fn has_offloaded_collectives() -> bool {
    // SAFETY: the function only reads MCA parameters.
    unsafe { rsamsh_has_offloaded_collectives() }
}

/// Ends the job as `MPI_Abort` does, or this process if libmpi is not loaded.
pub fn end_job() -> ! {
    // SAFETY: any thread that is in an MPI call may abort the job.
    unsafe { rsamsh_end_job() };
    std::process::abort()
}
