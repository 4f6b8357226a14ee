//! What a folder on Open MPI's search path holds of rsamsh.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::openmpi::OpenMpi;
use crate::installation::PLUGIN;

/// How the stamps start that `CMakeLists.txt` and `plugin/loader.c` put in their files.
const STAMP: &str = "@(#)rsamsh";

pub fn users_folder() -> PathBuf {
    env::home_dir().unwrap_or_default().join(".openmpi/components")
}

pub fn systems_folder(openmpi: &OpenMpi) -> PathBuf {
    openmpi.says("path:pkglibdir").unwrap_or_default().into()
}

fn stamp(file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    let start = bytes.windows(STAMP.len()).position(|window| window == STAMP.as_bytes())?;
    let text = bytes[start + STAMP.len()..].split(|byte| *byte == 0).next()?;
    Some(String::from_utf8_lossy(text).into_owned())
}

/// The version of the Open MPI that a plugin was built for. Earlier releases of rsamsh do not say.
pub fn built_for(file: &Path) -> Option<String> {
    Some(stamp(file)?.strip_prefix(" for Open MPI ")?.to_owned())
}

pub fn differ(one: &Path, other: &Path) -> bool {
    fs::read(one).ok() != fs::read(other).ok()
}

/// Where a loader in `folder` looks for this Open MPI's build.
pub fn behind_loader(openmpi: &OpenMpi, folder: &Path) -> PathBuf {
    let prefix = Path::new(openmpi.says("path:prefix").unwrap_or_default());
    let prefix = prefix.canonicalize().unwrap_or_else(|_| prefix.to_owned());
    folder.join("rsamsh").join(prefix.strip_prefix("/").unwrap_or(&prefix)).join(PLUGIN)
}

/// The plugin that this Open MPI gets from `folder`, directly or through a loader.
pub fn plugin_in(openmpi: &OpenMpi, folder: &Path) -> Option<PathBuf> {
    let file = folder.join(PLUGIN);
    let is_loader = stamp(&file).is_some_and(|stamp| stamp == "'s loader");
    Some(if is_loader { behind_loader(openmpi, folder) } else { file }).filter(|file| file.exists())
}
