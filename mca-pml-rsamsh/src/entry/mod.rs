//! What Open MPI calls. Whatever is not ours goes on to the entry that ours has replaced.
#![allow(unsafe_code)]

/// Calls that entry.
macro_rules! inner {
    ($table:ident.$entry:ident $(($($argument:expr),*))?) => {
        $crate::entry::state::pml().tables.inner.$table.$entry
            .expect(concat!("Open MPI's function table lacks ", stringify!($entry)))$(($($argument),*))?
    };
}

mod completion;
mod component;
mod members;
mod probe;
mod requests;
mod state;
mod transfer;

pub use component::mca_pml_rsamsh_component;
