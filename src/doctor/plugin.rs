//! Whether Open MPI finds the plugin, and whether the two fit.

use std::path::{Path, PathBuf};
use std::{env, fs};

use config::Diagnosis;

use super::openmpi::{OpenMpi, SERIES};
use super::quoted;
use super::report::{Report, Topic};
use super::settings::admitting;
use crate::installation::{LINKS, OPENMPI_VERSION, PLUGIN, SEARCH_PATH, own_plugin_folder};

const NO_DLOPEN: &str = "mca_base_component_disable_dlopen";

fn users_folder() -> PathBuf {
    env::home_dir().unwrap_or_default().join(".openmpi/components")
}

fn systems_folder(openmpi: &OpenMpi) -> PathBuf {
    openmpi.says("path:pkglibdir").unwrap_or_default().into()
}

fn search_path(openmpi: &OpenMpi) -> Vec<PathBuf> {
    let entries = openmpi.parameter(SEARCH_PATH).unwrap_or_default().split(':');
    let folders = entries.filter(|entry| !entry.is_empty()).map(|entry| match entry {
        "SYSTEM_DEFAULT" | "SYS_DEFAULT" => systems_folder(openmpi),
        "USER_DEFAULT" | "USR_DEFAULT" => users_folder(),
        folder => folder.into(),
    });
    folders.collect()
}

fn has_plugin(folder: &Path) -> bool {
    folder.join(PLUGIN).exists()
}

fn differ(one: &Path, other: &Path) -> bool {
    fs::read(one).ok() != fs::read(other).ok()
}

/// Returns whether Open MPI has loaded rsamsh.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> bool {
    let path = search_path(openmpi);
    // Open MPI gives up its search at the first folder that it cannot open.
    let (searched, unsearched) =
        path.split_at(path.iter().take_while(|folder| folder.read_dir().is_ok()).count());
    let mut copies =
        searched.iter().filter(|folder| has_plugin(folder)).map(|folder| folder.join(PLUGIN));
    let first = copies.next();
    match (&first, openmpi.has_rsamsh()) {
        (None, true) => report.ok(Topic::Plugin, "Built into Open MPI"),
        (Some(file), true) => {
            report.ok(Topic::Plugin, format!("{}, which fits this Open MPI", file.display()))
        }
        _ if openmpi.parameter(NO_DLOPEN) == Some("true") => {
            let message =
                format!("Loading plugins is turned off by {}", openmpi.source_of(NO_DLOPEN));
            report.problem(Topic::Plugin, message, openmpi.setting(NO_DLOPEN, "0"));
        }
        (Some(file), false) => report_misfit(openmpi, file, report),
        (None, false) => report_absence(openmpi, searched, unsearched, report),
    }
    if let Some(first) = first {
        for hidden in copies.filter(|copy| differ(copy, &first)) {
            let message = format!("{} is another build, which that one hides", hidden.display());
            report.warning(
                Topic::Plugin,
                message,
                format!(
                    "rm -f {} {}",
                    quoted(&hidden),
                    LINKS.map(|link| quoted(hidden.with_file_name(link))).join(" ")
                ),
            );
        }
    }
    openmpi.has_rsamsh()
}

fn report_misfit(openmpi: &OpenMpi, file: &Path, report: &mut Report) {
    let diagnosis = Diagnosis::records_in(&openmpi.complaints).next();
    let why = (diagnosis.as_ref().map(|diagnosis| diagnosis.what.as_str()))
        .or_else(|| openmpi.complaints.lines().find(|line| line.contains("mca_btl_rsamsh")))
        .unwrap_or("it is damaged, or was built on a system with newer libraries");
    let message = format!("{} cannot be used: {why}", file.display());
    report.problem(Topic::Plugin, message, installing(openmpi, file));
}

fn report_absence(
    openmpi: &OpenMpi,
    searched: &[PathBuf],
    unsearched: &[PathBuf],
    report: &mut Report,
) {
    let users = users_folder();
    let elsewhere = [systems_folder(openmpi), users.clone()];
    let Some(missed) = unsearched.iter().chain(&elsewhere).find(|folder| has_plugin(folder)) else {
        let places: Vec<_> =
            searched.iter().chain(unsearched).map(|folder| folder.to_string_lossy()).collect();
        let message = format!("There is no {PLUGIN} in {}", places.join(" or "));
        return report.problem(Topic::Plugin, message, installing(openmpi, &users.join(PLUGIN)));
    };
    let why = match unsearched.first().filter(|_| unsearched.contains(missed)) {
        Some(obstacle) => {
            format!("the search stops at {}, which cannot be opened", obstacle.display())
        }
        None => format!("{} leaves that out", openmpi.source_of(SEARCH_PATH)),
    };
    let mut mended: Vec<_> =
        searched.iter().chain(unsearched).filter(|folder| folder.read_dir().is_ok()).collect();
    mended.extend((!mended.contains(&missed)).then_some(missed));
    let mended = env::join_paths(mended).unwrap_or_default();
    let message = format!("It is in {}, but {why}", missed.display());
    report.problem(Topic::Plugin, message, openmpi.setting(SEARCH_PATH, &mended.to_string_lossy()));
}

/// The command that makes the links beside the plugin at `place`.
fn linking(place: &Path) -> String {
    LINKS.map(|link| format!("ln -sf {PLUGIN} {}", quoted(place.with_file_name(link)))).join(" && ")
}

/// That for the plugin which Open MPI loads, unless rsamsh is built in.
fn mending_links(openmpi: &OpenMpi) -> Option<String> {
    Some(linking(&search_path(openmpi).iter().find(|folder| has_plugin(folder))?.join(PLUGIN)))
}

/// Says why a job did not get rsamsh's component of `framework`, which nothing made step aside, and got `slower`.
pub fn report_unused(
    openmpi: &OpenMpi,
    framework: &str,
    (topic, slower): (Topic, &str),
    report: &mut Report,
) {
    let list = openmpi.parameter(framework).unwrap_or_default();
    // A list that names a missing component is an error.
    if let Some(mended) = admitting(list, "rsamsh").filter(|_| openmpi.has_component(framework)) {
        let origin = format!("{framework} is set to {list} by {}", openmpi.source_of(framework));
        report.warning(topic, format!("{slower}: {origin}"), openmpi.setting(framework, &mended));
    } else if let Some(fix) = mending_links(openmpi) {
        let message =
            format!("{slower}: mca_{framework}_rsamsh.so is missing, or is no link to the plugin");
        report.warning(topic, message, fix);
    } else {
        report.ok(topic, format!("{slower}. This Open MPI was built without that"));
    }
}

/// The command that puts a plugin for this Open MPI at `place`.
fn installing(openmpi: &OpenMpi, place: &Path) -> String {
    let is_for_it = SERIES.iter().any(|series| {
        [OPENMPI_VERSION, openmpi.version()].iter().all(|version| version.starts_with(series))
    });
    let ready = own_plugin_folder().map(|folder| folder.join(PLUGIN));
    match ready.filter(|file| is_for_it && differ(file, place)) {
        Some(file) => {
            format!("install -D {} {} && {}", quoted(file), quoted(place), linking(place))
        }
        None => {
            let user = if place.starts_with(systems_folder(openmpi)) { "" } else { " --user" };
            format!(
                "scripts/install{user} --openmpi {}  # in rsamsh's source",
                quoted(&openmpi.prefix)
            )
        }
    }
}
