//! The one Rust image that holds every component. Two would be two runtimes, so each plugin file is this.
//! `exports.map` lists the symbols that Open MPI may see.

pub use mca_btl_rsamsh::mca_btl_rsamsh_component;
pub use mca_coll_rsamsh::mca_coll_rsamsh_component;
pub use mca_mpool_rsamsh::mca_mpool_rsamsh_component;
pub use mca_osc_rsamsh::mca_osc_rsamsh_component;
pub use mca_pml_rsamsh::mca_pml_rsamsh_component;
