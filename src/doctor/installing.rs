//! The commands that give an Open MPI a plugin that fits it.

use std::path::{Path, PathBuf};

use super::openmpi::{OpenMpi, series};
use super::plugin_file::{behind_loader, built_for, differ, systems_folder, users_folder};
use super::shell::{as_owner, quoted};
use crate::installation::{LINKS, LOADER, PLUGIN, SEARCH_PATH, installer, own_plugin_folder};

/// The command that makes the links beside the plugin in `folder`.
pub fn linking(folder: &Path) -> String {
    let sudo = as_owner(folder);
    LINKS.map(|link| format!("{sudo}ln -sf {PLUGIN} {}", quoted(folder.join(link)))).join(" && ")
}

fn copying(file: &Path, place: &Path) -> String {
    let sudo = place.parent().map_or("", as_owner);
    format!("{sudo}install -D {} {}", quoted(file), quoted(place))
}

/// The plugin that lies with this command, if it is better than the one that is `present`. One for another
/// release of the series is better than none.
fn ready_plugin(openmpi: &OpenMpi, present: Option<&Path>) -> Option<PathBuf> {
    let file = own_plugin_folder()?.join(PLUGIN);
    let version = built_for(&file)?;
    let fits = version == openmpi.version()
        || (series(&version) == series(openmpi.version()) && !openmpi.has_rsamsh());
    (fits && present.is_none_or(|present| differ(&file, present))).then_some(file)
}

/// The command that installs a plugin, in place of the one that is `present` if there is one. `first` is the
/// folder in which Open MPI would find it before any other, if it would.
pub fn installing(openmpi: &OpenMpi, first: Option<&Path>, present: Option<&Path>) -> String {
    let (systems, users) = (systems_folder(openmpi), users_folder());
    let is_for_all = first == Some(&systems);
    let building =
        |option| format!("{}{option} --openmpi {}", quoted(installer()), quoted(&openmpi.prefix));
    let command = match ready_plugin(openmpi, present) {
        Some(file) if is_for_all => {
            format!("{} && {}", copying(&file, &systems.join(PLUGIN)), linking(&systems))
        }
        Some(file) => [
            copying(&file, &behind_loader(openmpi, &users)),
            copying(&file.with_file_name(LOADER), &users.join(PLUGIN)),
            linking(&users),
        ]
        .join(" && "),
        // The installer builds as the user, and calls sudo itself.
        None if is_for_all && !as_owner(&systems).is_empty() => {
            format!("sudo -v && {}", building(""))
        }
        None if is_for_all => building(""),
        None => building(" --user"),
    };
    if is_for_all || first == Some(&users) {
        return command;
    }
    let setting = openmpi.setting(SEARCH_PATH, "USER_DEFAULT:SYSTEM_DEFAULT");
    // Either order ends in a doctor that has both.
    if openmpi.is_given(SEARCH_PATH) {
        format!("{command} && {setting}")
    } else {
        format!("{setting} && {command}")
    }
}
