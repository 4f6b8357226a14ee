//! Checks that Open MPI finds the plugin, and that the plugin was built for that Open MPI.

use std::env;
use std::path::{Path, PathBuf};

use config::Diagnosis;

use super::installing::{installing, linking};
use super::lists::admitting;
use super::openmpi::OpenMpi;
use super::plugin_file::{built_for, differ, plugin_in, systems_folder, users_folder};
use super::report::{Report, Topic};
use super::shell::{as_owner, quoted};
use crate::installation::{PLUGIN, SEARCH_PATH, links};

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

/// Whether Open MPI's search for rsamsh ends in `folder`. Open MPI takes the first file of the plugin's name, even if
/// that is a loader with no build for this Open MPI.
fn ends_search(folder: &Path) -> bool {
    folder.join(PLUGIN).exists()
}

/// Reports where the plugin is, or why it does not load. Returns whether Open MPI has loaded rsamsh.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> bool {
    let path = search_path(openmpi);
    // Open MPI gives up its search at the first folder that it cannot open.
    let (searched, unsearched) =
        path.split_at(path.iter().take_while(|folder| folder.read_dir().is_ok()).count());
    let mut folders = searched.iter().filter(|folder| ends_search(folder));
    let first = folders.next().and_then(|folder| Some((folder, plugin_in(openmpi, folder)?)));
    match (&first, openmpi.has_rsamsh()) {
        (None, true) => report.ok(Topic::Plugin, "Built into Open MPI"),
        (Some((folder, file)), true) => report_fit(openmpi, folder, file, report),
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
            let links: Vec<_> = links().map(|link| quoted(hidden.with_file_name(link))).collect();
            let links = links.join(" ");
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

/// Reports on a plugin that has loaded. A build for another release of Open MPI draws a warning all the same, since
/// the plugin checks only some of the struct layouts that it shares with Open MPI.
fn report_fit(openmpi: &OpenMpi, folder: &Path, file: &Path, report: &mut Report) {
    let name = file.display();
    match built_for(file).filter(|version| version != openmpi.version()) {
        None => report.ok(Topic::Plugin, format!("{name}, which fits this Open MPI")),
        Some(version) => report.warning(
            Topic::Plugin,
            format!("{name} was built for Open MPI {version}. It still loads, but reinstall it"),
            installing(openmpi, Some(folder), Some(file)),
        ),
    }
}

/// Reports a plugin that Open MPI found but could not load, with the reason from `ompi_info`'s standard error.
fn report_misfit(openmpi: &OpenMpi, folder: &Path, file: &Path, report: &mut Report) {
    let diagnosis = Diagnosis::records_in(&openmpi.complaints).next();
    let why = (diagnosis.as_ref().map(|diagnosis| diagnosis.what.as_str()))
        .or_else(|| openmpi.complaints.lines().find(|line| line.contains("mca_btl_rsamsh")))
        .unwrap_or("it is damaged, or was built for another Open MPI or with newer libraries");
    let message = format!("{} cannot be used, so reinstall it: {why}", file.display());
    report.problem(Topic::Plugin, message, installing(openmpi, Some(folder), Some(file)));
}

/// Reports that Open MPI found no plugin. `searched` is the part of the search path that Open MPI reads, and
/// `unsearched` is the rest, from the first folder that cannot be opened.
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

/// Reports why the trial job did not use rsamsh's component of `framework`, although that component gave no reason
/// to stand aside. `slower` describes what the job used instead.
pub fn report_unused(
    openmpi: &OpenMpi,
    framework: &str,
    topic: Topic,
    slower: &str,
    report: &mut Report,
) {
    let list = openmpi.parameter(framework).unwrap_or_default();
    let folder = search_path(openmpi).into_iter().find(|folder| ends_search(folder));
    // Open MPI aborts on a list that names a missing component, so the list is changed only if rsamsh's is there.
    if let Some(mended) = admitting(list, "rsamsh").filter(|_| openmpi.has_component(framework)) {
        let origin = format!("{framework} is set to {list} by {}", openmpi.source_of(framework));
        report.warning(topic, format!("{slower}: {origin}"), openmpi.setting(framework, &mended));
    } else if let Some(folder) = folder.filter(|folder| plugin_in(openmpi, folder).is_some()) {
        let why = format!("mca_{framework}_rsamsh.so is missing, or is no link to the plugin");
        report.warning(topic, format!("{slower}: {why}"), linking(&folder));
    } else {
        report.aside(topic, format!("{slower}. This Open MPI was built without that"));
    }
}
