//! What was built along with this command, and for which Open MPI.

use std::env;
use std::path::{Path, PathBuf};

pub const PLUGIN: &str = "mca_btl_rsamsh.so";
/// The links to it by which Open MPI finds the other components.
pub const LINKS: [&str; 4] =
    ["mca_pml_rsamsh.so", "mca_osc_rsamsh.so", "mca_mpool_rsamsh.so", "mca_coll_rsamsh.so"];
/// What stands for the plugin in a user's folder, and picks the build for the running Open MPI.
pub const LOADER: &str = "rsamsh-loader.so";
/// The parameter that says where Open MPI looks for plugins. Without the `opal_`, 5.0 mixes it up with PMIx's.
pub const SEARCH_PATH: &str = "opal_mca_base_component_path";
pub const OPENMPI_PREFIX: &str = env!("RSAMSH_OPENMPI_PREFIX");

/// The folder of this command and the one above, which are a build folder or a prefix.
fn own_folders() -> Option<[PathBuf; 2]> {
    let command = env::current_exe().ok()?;
    let beside = command.parent()?;
    Some([beside, beside.parent()?].map(Path::to_owned))
}

/// The Open MPI that it was built for. A conda package has moved since, along with that.
pub fn own_openmpi() -> PathBuf {
    let prefixes = [OPENMPI_PREFIX.into()].into_iter().chain(own_folders().map(|[_, above]| above));
    let mut working = prefixes.filter(|prefix| prefix.join("bin/ompi_info").exists());
    working.next().unwrap_or_else(|| OPENMPI_PREFIX.into())
}

/// The folder of the plugin that lies with this command, in a build folder or an unpacked tarball.
pub fn own_plugin_folder() -> Option<PathBuf> {
    let [beside, above] = own_folders()?;
    [beside, above.join("lib/openmpi")].into_iter().find(|folder| folder.join(PLUGIN).exists())
}

/// The installer that CMake put with this command, or else that of the checkout in which cargo built it.
pub fn installer() -> PathBuf {
    let mut own = own_folders().into_iter().flatten().map(|it| it.join("share/rsamsh/install"));
    own.find(|file| file.exists())
        .unwrap_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install").into())
}
