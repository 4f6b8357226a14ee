//! Checks the lists of components, such as `btl`, for names that Open MPI reads otherwise than they were meant.

use std::path::Path;

use config::ComponentList;

use super::openmpi::OpenMpi;
use super::report::{Report, Topic};
use super::shell::editing;
use crate::installation::frameworks;

/// Changes `list` so that it admits `component`. Returns `None` if it does already.
pub fn admitting(list: &str, component: &str) -> Option<String> {
    let list = ComponentList::parse(list);
    (!list.admits(component)).then(|| list.with(component, true).to_string())
}

/// What keeps Open MPI from recognising `name`.
fn flaw(name: &str) -> Option<&'static str> {
    if name.ends_with('\r') {
        Some("the carriage return of a Windows line ending (CRLF)")
    } else if name.contains(char::is_whitespace) {
        Some("a space")
    } else if name.contains(['"', '\'']) {
        Some("a quotation mark")
    } else {
        name.contains(char::is_uppercase).then_some("a capital letter")
    }
}

/// Reports each list with such a name, and what comes of it. Returns false if a job cannot start because of one.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> bool {
    let mut are_usable = true;
    for framework in frameworks() {
        let text = openmpi.parameter(framework).unwrap_or_default();
        let list = ComponentList::parse(text);
        let Some((name, flaw)) = list.names.iter().find_map(|name| Some((name, flaw(name)?)))
        else {
            continue;
        };
        let clean = |text: &str| {
            text.replace(|c: char| c.is_whitespace() || "\"'".contains(c), "").to_lowercase()
        };
        let (source, meant) = (openmpi.source_of(framework), clean(name));
        let file =
            source.rsplit_once(':').map(|(file, _)| Path::new(file)).filter(|file| file.is_file());
        let fix = match file {
            Some(file) if name.ends_with('\r') => editing(file, r"s/\r$//"),
            _ => openmpi.setting(framework, &clean(text)),
        };
        let cause = format!(
            "{framework} is set to {text:?} by {source}. Open MPI takes {flaw} as part of the name"
        );
        if list.is_exclusive {
            let message =
                format!("{cause}, so this does NOT leave {meant} out. After the fix it does");
            report.warning(Topic::Parameters, message, fix);
        } else {
            report.problem(Topic::Parameters, format!("{cause}, and finds no such component"), fix);
            are_usable = false;
        }
    }
    are_usable
}
