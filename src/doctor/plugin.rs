//! Whether Open MPI finds the plugin, and whether the two fit.

use std::env;
use std::path::{Path, PathBuf};

use config::Diagnosis;

use super::installing::{installing, linking};
use super::openmpi::OpenMpi;
use super::plugin_file::{built_for, differ, plugin_in, systems_folder, users_folder};
use super::report::{Report, Topic};
use super::settings::admitting;
use super::shell::{as_owner, quoted};
use crate::installation::{LINKS, PLUGIN, SEARCH_PATH};

const NO_DLOPEN: &str = "mca_base_component_disable_dlopen";

fn search_path(openmpi: &OpenMpi) -> Vec<PathBuf> {
    let entries = openmpi.parameter(SEARCH_PATH).unwrap_or_default().split(':');
    let folders = entries.filter(|entry| !entry.is_empty()).map(|entry| match entry {
        "SYSTEM_DEFAULT" | "SYS_DEFAULT" => systems_folder(openmpi),
        "USER_DEFAULT" | "USR_DEFAULT" => users_folder(),
        folder => folder.into(),
    });
    folders.collect()
}

/// Whether Open MPI's search for rsamsh ends in `folder`. It does at a loader with no build for it too.
fn ends_search(folder: &Path) -> bool {
    folder.join(PLUGIN).exists()
}

/// Returns whether Open MPI has loaded rsamsh.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> bool {
    let path = search_path(openmpi);
    // Open MPI gives up its search at the first folder that it cannot open.
    let (searched, unsearched) =
        path.split_at(path.iter().take_while(|folder| folder.read_dir().is_ok()).count());
    let mut folders = searched.iter().filter(|folder| ends_search(folder));
    let first = folders.next().and_then(|folder| Some((folder, plugin_in(openmpi, folder)?)));
    match (&first, openmpi.has_rsamsh()) {
        (None, true) => report.ok(Topic::Plugin, "Built into Open MPI"),
        (Some((folder, file)), true) => report_age(openmpi, folder, file, report),
        _ if openmpi.parameter(NO_DLOPEN) == Some("true") => {
            let message =
                format!("Loading plugins is turned off by {}", openmpi.source_of(NO_DLOPEN));
            report.problem(Topic::Plugin, message, openmpi.setting(NO_DLOPEN, "0"));
        }
        (Some((folder, file)), false) => report_misfit(openmpi, folder, file, report),
        (None, false) => report_absence(openmpi, searched, unsearched, report),
    }
    if let Some((_, first)) = first {
        let copies = folders.filter_map(|folder| plugin_in(openmpi, folder));
        for hidden in copies.filter(|copy| differ(copy, &first)) {
            let message = format!("{} is another build, which that one hides", hidden.display());
            let links = LINKS.map(|link| quoted(hidden.with_file_name(link))).join(" ");
            let sudo = hidden.parent().map_or("", as_owner);
            report.warning(
                Topic::Plugin,
                message,
                format!("{sudo}rm -f {} {links}", quoted(&hidden)),
            );
        }
    }
    openmpi.has_rsamsh()
}

/// For a plugin that has loaded. It checks only some of the layouts that it shares with Open MPI.
fn report_age(openmpi: &OpenMpi, folder: &Path, file: &Path, report: &mut Report) {
    let why = match built_for(file) {
        Some(version) if version == openmpi.version() => {
            return report
                .ok(Topic::Plugin, format!("{}, which fits this Open MPI", file.display()));
        }
        Some(version) => format!("was built for Open MPI {version}"),
        None => "is an earlier release of rsamsh".to_owned(),
    };
    let message = format!("{} {why}. It still loads, but reinstall it", file.display());
    report.warning(Topic::Plugin, message, installing(openmpi, Some(folder), Some(file)));
}

fn report_misfit(openmpi: &OpenMpi, folder: &Path, file: &Path, report: &mut Report) {
    let diagnosis = Diagnosis::records_in(&openmpi.complaints).next();
    let why = (diagnosis.as_ref().map(|diagnosis| diagnosis.what.as_str()))
        .or_else(|| openmpi.complaints.lines().find(|line| line.contains("mca_btl_rsamsh")))
        .unwrap_or("it is damaged, or was built for another Open MPI or with newer libraries");
    let message = format!("{} cannot be used, so reinstall it: {why}", file.display());
    report.problem(Topic::Plugin, message, installing(openmpi, Some(folder), Some(file)));
}

fn report_absence(
    openmpi: &OpenMpi,
    searched: &[PathBuf],
    unsearched: &[PathBuf],
    report: &mut Report,
) {
    let (path, users) = ([searched, unsearched].concat(), users_folder());
    let elsewhere = [systems_folder(openmpi), users.clone()];
    let has_plugin = |folder: &&PathBuf| plugin_in(openmpi, folder).is_some();
    let Some(missed) = path.iter().chain(&elsewhere).find(has_plugin) else {
        let places: Vec<_> = path.iter().map(|folder| folder.to_string_lossy()).collect();
        let message = format!("There is no {PLUGIN} for this Open MPI in {}", places.join(" or "));
        let is_last = |folder: &&PathBuf| **folder == users || ends_search(folder);
        let first = searched.iter().find(is_last).or(unsearched.first());
        let fix = installing(openmpi, first.map(PathBuf::as_path), None);
        return report.problem(Topic::Plugin, message, fix);
    };
    let why = match (searched.iter().find(|folder| ends_search(folder)), unsearched.first()) {
        (Some(loader), _) if path.contains(missed) => {
            format!("the search stops at {}, which has builds for others only", loader.display())
        }
        (_, Some(obstacle)) if path.contains(missed) => {
            format!("the search stops at {}, which cannot be opened", obstacle.display())
        }
        _ => format!("{} leaves that out", openmpi.source_of(SEARCH_PATH)),
    };
    let others = path.iter().filter(|folder| *folder != missed && folder.read_dir().is_ok());
    let mended = env::join_paths([missed].into_iter().chain(others)).unwrap_or_default();
    let message = format!("It is in {}, but {why}", missed.display());
    report.problem(Topic::Plugin, message, openmpi.setting(SEARCH_PATH, &mended.to_string_lossy()));
}

/// Says why a job did not get rsamsh's component of `framework`, which nothing made step aside, and got `slower`.
pub fn report_unused(
    openmpi: &OpenMpi,
    framework: &str,
    (topic, slower): (Topic, &str),
    report: &mut Report,
) {
    let list = openmpi.parameter(framework).unwrap_or_default();
    let folder = search_path(openmpi).into_iter().find(|folder| ends_search(folder));
    // A list that names a missing component is an error.
    if let Some(mended) = admitting(list, "rsamsh").filter(|_| openmpi.has_component(framework)) {
        let origin = format!("{framework} is set to {list} by {}", openmpi.source_of(framework));
        report.warning(topic, format!("{slower}: {origin}"), openmpi.setting(framework, &mended));
    } else if let Some((file, folder)) = folder.and_then(|it| Some((plugin_in(openmpi, &it)?, it)))
    {
        let (why, fix) = match built_for(&file) {
            Some(_) => (
                format!("mca_{framework}_rsamsh.so is missing, or is no link to the plugin"),
                linking(&folder),
            ),
            None => (
                "the plugin is an earlier release".to_owned(),
                installing(openmpi, Some(&folder), Some(&file)),
            ),
        };
        report.warning(topic, format!("{slower}: {why}"), fix);
    } else {
        report.ok(topic, format!("{slower}. This Open MPI was built without that"));
    }
}
