//! The C functions that Open MPI calls. They replace entries in Open MPI's function tables, and pass each call that
//! this PML does not carry on to the entry that they replaced.
#![allow(unsafe_code)]

/// The replaced entry of the table `pml` or `completion`. With arguments, the macro also calls it.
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
