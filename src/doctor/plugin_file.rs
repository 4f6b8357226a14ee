//! Finds rsamsh's plugin in a folder on Open MPI's search path, and reads the stamps that CMake compiles into the
//! plugin and the loader.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::openmpi::OpenMpi;
use crate::installation::PLUGIN;

pub fn users_folder() -> PathBuf {
    env::home_dir().unwrap_or_default().join(env!("RSAMSH_USER_PLUGIN_DIR"))
}

pub fn systems_folder(openmpi: &OpenMpi) -> PathBuf {
    openmpi.says("path:pkglibdir").unwrap_or_default().into()
}

/// The rest of the C string in `file` that starts with `stamp`, or `None` if the file has no such string.
fn text_after(stamp: &str, file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    let start = bytes.windows(stamp.len()).position(|window| window == stamp.as_bytes())?;
    let text = bytes[start + stamp.len()..].split(|byte| *byte == 0).next()?;
    Some(String::from_utf8_lossy(text).into_owned())
}

/// The version of the Open MPI that the plugin `file` was built for. Only CMake adds this stamp, so a plugin that a
/// patched Open MPI built itself has none.
pub fn built_for(file: &Path) -> Option<String> {
    Some(text_after(env!("RSAMSH_PLUGIN_STAMP"), file)?.trim().to_owned())
}

pub fn differ(one: &Path, other: &Path) -> bool {
    fs::read(one).ok() != fs::read(other).ok()
}

/// The path at which a loader in `folder` looks for this Open MPI's build, as `open_build` in `plugin/loader.c` does.
pub fn behind_loader(openmpi: &OpenMpi, folder: &Path) -> PathBuf {
    let prefix = Path::new(openmpi.says("path:prefix").unwrap_or_default());
    let prefix = prefix.canonicalize().unwrap_or_else(|_| prefix.to_owned());
    folder
        .join(env!("RSAMSH_BUILDS_DIR"))
        .join(prefix.strip_prefix("/").unwrap_or(&prefix))
        .join(PLUGIN)
}

/// The plugin that this Open MPI gets from `folder`, directly or through a loader.
pub fn plugin_in(openmpi: &OpenMpi, folder: &Path) -> Option<PathBuf> {
    let file = folder.join(PLUGIN);
    let is_loader = text_after(env!("RSAMSH_LOADER_STAMP"), &file).is_some();
    Some(if is_loader { behind_loader(openmpi, folder) } else { file }).filter(|file| file.exists())
}
