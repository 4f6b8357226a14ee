//! Builds the shell commands that the doctor prints to install or reinstall the plugin for an Open MPI.

use std::path::{Path, PathBuf};

use super::openmpi::{OpenMpi, series};
use super::plugin_file::{behind_loader, built_for, differ, systems_folder, users_folder};
use super::shell::{as_owner, quoted};
use crate::installation::{LOADER, PLUGIN, SEARCH_PATH, installer, links, own_plugin_folder};

/// The shell command that creates the other components' links to the plugin in `folder`.
pub fn linking(folder: &Path) -> String {
    let sudo = as_owner(folder);
    let commands =
        links().map(|link| format!("{sudo}ln -sf {PLUGIN} {}", quoted(folder.join(link))));
    commands.collect::<Vec<_>>().join(" && ")
}

fn copying(file: &Path, place: &Path) -> String {
    let sudo = place.parent().map_or("", as_owner);
    format!("{sudo}install -D {} {}", quoted(file), quoted(place))
}

/// The plugin that came with this command, if copying it would help. It must differ from the installed file `present`,
/// and be built for this Open MPI. A build for another release of the series will do if no rsamsh loads at all.
fn ready_plugin(openmpi: &OpenMpi, present: Option<&Path>) -> Option<PathBuf> {
    let file = own_plugin_folder()?.join(PLUGIN);
    let version = built_for(&file)?;
    let fits = version == openmpi.version()
        || (series(&version) == series(openmpi.version()) && !openmpi.has_rsamsh());
    (fits && present.is_none_or(|present| differ(&file, present))).then_some(file)
}

/// The shell command that installs a plugin, replacing the file `present` if there is one. `first` is the folder on
/// Open MPI's search path in which a new plugin would win. If that is neither the system's folder nor the user's,
/// the command installs for the user, and also corrects the search path.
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
        // The installer builds as the user and calls `sudo -n` only to copy, so the password is asked for first.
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
    // The doctor must run last, to see both changes. With `--mca` the setting is a run of the doctor, and otherwise
    // the installer runs it.
    if openmpi.is_given(SEARCH_PATH) {
        format!("{command} && {setting}")
    } else {
        format!("{setting} && {command}")
    }
}
