//! Checks the MCA parameter `btl`, which decides whether rsamsh is used, and rsamsh's own parameters.

use config::{ComponentList, Misspelling, PARAMETERS, PREFIX, Parameter, Settings};
use status::Text;

use super::lists::{self, admitting};
use super::openmpi::OpenMpi;
use super::report::{Report, Topic};
use super::shell::{editing, quoted};

/// The default value of rsamsh's parameter `name`, which is given without its prefix.
pub fn default_of(name: &str) -> &'static str {
    Parameter::named(name).expect("the doctor asked for a parameter that rsamsh lacks").default
}

/// Reports bad parameters, and returns the settings that ranks would have, with defaults in place of bad values.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> Settings {
    let are_lists_usable = lists::examine(openmpi, report);
    let list = openmpi.parameter("btl").unwrap_or_default();
    // A list of PMLs that names rsamsh and leaves ob1 out needs no BTL, unless rsamsh is excluded by name.
    let pmls = ComponentList::parse(openmpi.parameter("pml").unwrap_or_default());
    let has = |name| !pmls.is_exclusive && pmls.has(name);
    let needs_no_btl = has("rsamsh") && (has("ucx") || has("cm")) && !has("ob1");
    let mended = admitting(list, "rsamsh").filter(|_| !needs_no_btl || list.starts_with('^'));
    if let Some(mended) = mended.as_ref().filter(|_| are_lists_usable) {
        let message = format!(
            "btl is set to {list} by {}, which leaves rsamsh out",
            openmpi.source_of("btl")
        );
        report.problem(Topic::Parameters, message, openmpi.setting("btl", mended));
    }

    let (mut settings, mut changes, mut is_sound) =
        (Settings::default(), Vec::new(), mended.is_none() && are_lists_usable);
    for parameter in PARAMETERS {
        let name = format!("{PREFIX}{}", parameter.name);
        let Some(value) = openmpi.parameter(&name).filter(|value| *value != parameter.default)
        else {
            continue;
        };
        match parameter.set(&mut settings, value) {
            Ok(()) => changes.push(format!("{name}={}", Text::from(value.trim()))),
            Err(bad) => {
                let message = format!("{PREFIX}{bad}. It is set by {}", openmpi.source_of(&name));
                report.problem(
                    Topic::Parameters,
                    message,
                    openmpi.setting(&name, parameter.default),
                );
                is_sound = false;
            }
        }
    }
    if is_sound {
        let changes =
            if changes.is_empty() { "the defaults".to_owned() } else { changes.join(" ") };
        report.ok(Topic::Parameters, format!("rsamsh is allowed, with {changes}"));
    }
    report_unknown_names(openmpi, report);
    settings
}

/// Warns of settings for rsamsh that name no parameter, since Open MPI silently ignores them.
fn report_unknown_names(openmpi: &OpenMpi, report: &mut Report) {
    let files = openmpi.parameter("mca_base_param_files").unwrap_or_default();
    let given = openmpi.given.iter().filter_map(|[name, _]| Misspelling::of(name));
    for misspelling in Misspelling::find_all(files).into_iter().chain(given) {
        let Misspelling { name, file, nearest } = &misspelling;
        let fix = match file {
            _ if openmpi.is_given(name) => openmpi.asking_again(name, None),
            Some(file) => editing(
                file,
                &format!(
                    "s/\\b{}\\b/{PREFIX}{nearest}/",
                    name.replace(|c: char| !c.is_alphanumeric(), ".")
                ),
            ),
            None => format!("unset {}", quoted(format!("OMPI_MCA_{name}"))),
        };
        report.warning(Topic::Parameters, &misspelling, fix);
    }
}
