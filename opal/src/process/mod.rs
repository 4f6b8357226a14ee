//! The processes of a job: their names, where they run, and the addresses that they publish at start-up.

mod identity;
mod modex;
mod placement;

pub use identity::{Name, Proc};
pub use modex::{note_start, publish};
pub use placement::{job_is_on_one_node, job_size, placement, ranks_on_node};
