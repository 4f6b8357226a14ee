//! Links all six components into one staticlib. Separate libraries would each get their own copy of the runtime,
//! so `mca_btl_rsamsh.so` holds everything, and the other plugin files are links to it. `exports.map` limits the
//! exported symbols to the components.

pub use mca_btl_rsamsh::mca_btl_rsamsh_component;
pub use mca_coll_rsamsh::mca_coll_rsamsh_component;
pub use mca_mpool_rsamsh::mca_mpool_rsamsh_component;
pub use mca_osc_rsamsh::mca_osc_rsamsh_component;
pub use mca_part_rsamsh::mca_part_rsamsh_component;
pub use mca_pml_rsamsh::mca_pml_rsamsh_component;
