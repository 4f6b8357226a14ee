//! What was built along with this command, and for which Open MPI.

use std::env;
use std::path::PathBuf;

pub const PLUGIN: &str = "mca_btl_rsamsh.so";
/// The links to it by which Open MPI finds the other components.
pub const LINKS: [&str; 4] =
    ["mca_pml_rsamsh.so", "mca_osc_rsamsh.so", "mca_mpool_rsamsh.so", "mca_coll_rsamsh.so"];
/// The parameter that says where Open MPI looks for plugins. Without the `opal_`, 5.0 mixes it up with PMIx's.
pub const SEARCH_PATH: &str = "opal_mca_base_component_path";
pub const OPENMPI_PREFIX: &str = env!("RSAMSH_OPENMPI_PREFIX");
pub const OPENMPI_VERSION: &str = env!("RSAMSH_OPENMPI_VERSION");

/// The folder of the plugin that lies with this command, in a build folder or an unpacked tarball.
pub fn own_plugin_folder() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let beside = command.parent()?;
    let folders = [beside.to_owned(), beside.parent()?.join("lib/openmpi")];
    folders.into_iter().find(|folder| folder.join(PLUGIN).exists())
}
