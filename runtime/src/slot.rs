//! Where the functions that Open MPI calls find the runtime of this process.

use opal::global::Global;

use crate::core::Runtime;

/// It is set while any component holds a [`Handle`](crate::Handle).
pub static RUNTIME: Global<Runtime> = Global::new();
