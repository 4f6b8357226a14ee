//! The names and places of rsamsh's files, and the Open MPI that this command was built for. `build.rs` reads the
//! `RSAMSH_` variables from `scripts/lib/layout.sh` and from CMake.

use std::env;
use std::path::{Path, PathBuf};

/// The one file that holds all components.
pub const PLUGIN: &str = "mca_btl_rsamsh.so";
/// The file that CMake builds from `plugin/loader.c`. A user's install has it in place of [`PLUGIN`].
pub const LOADER: &str = "rsamsh-loader.so";
/// The MCA parameter that lists the folders in which Open MPI looks for plugins. Without the prefix `opal_`,
/// Open MPI 5.0 confuses it with PMIx's parameter of the same name.
pub const SEARCH_PATH: &str = "opal_mca_base_component_path";
const OPENMPI_PREFIX: &str = env!("RSAMSH_OPENMPI_PREFIX");

/// The frameworks in which rsamsh has a component, the BTL's first.
pub fn frameworks() -> impl Iterator<Item = &'static str> {
    ["btl"].into_iter().chain(env!("RSAMSH_LINKED_FRAMEWORKS").split(' '))
}

/// The names of the links to [`PLUGIN`], by which Open MPI finds the components other than the BTL.
pub fn links() -> impl Iterator<Item = String> {
    frameworks().skip(1).map(|framework| format!("mca_{framework}_rsamsh.so"))
}

/// The folder of this command and its parent. The first may be a build folder, and the second an install prefix.
fn own_folders() -> Option<[PathBuf; 2]> {
    let command = env::current_exe().ok()?;
    let beside = command.parent()?;
    Some([beside, beside.parent()?].map(Path::to_owned))
}

/// The prefix of the Open MPI that this command was built for. Conda relocates a package together with its
/// Open MPI, so the command's own prefix is tried if the recorded prefix has no `ompi_info`.
pub fn own_openmpi() -> PathBuf {
    let prefixes = [OPENMPI_PREFIX.into()].into_iter().chain(own_folders().map(|[_, above]| above));
    let mut working = prefixes.filter(|prefix| prefix.join("bin/ompi_info").exists());
    working.next().unwrap_or_else(|| OPENMPI_PREFIX.into())
}

/// The folder of the plugin that came with this command, if that runs from a build folder or an unpacked tarball.
pub fn own_plugin_folder() -> Option<PathBuf> {
    let [beside, above] = own_folders()?;
    let in_tarball = above.join(env!("RSAMSH_TARBALL_PLUGIN_DIR"));
    [beside, in_tarball].into_iter().find(|folder| folder.join(PLUGIN).exists())
}

/// The installer that CMake put beside this command. After a plain `cargo build` there is none, and this is the
/// checkout's `scripts/install`.
pub fn installer() -> PathBuf {
    let installer = concat!(env!("RSAMSH_INSTALLER_DIR"), "/install");
    let mut own = own_folders().into_iter().flatten().map(|folder| folder.join(installer));
    own.find(|file| file.exists())
        .unwrap_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install").into())
}
