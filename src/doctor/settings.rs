//! Checks the MCA parameter `btl`, which decides whether rsamsh is used, and rsamsh's own parameters.

use std::env;

use config::{PARAMETERS, PREFIX, Parameter, Settings};

use super::openmpi::OpenMpi;
use super::report::{Report, Topic};
use super::shell::quoted;

/// Changes an MCA list of components, such as `^tcp,ofi` or `tcp,self`, so that it admits `component`. Returns `None`
/// if the list already admits it.
pub fn admitting(list: &str, component: &str) -> Option<String> {
    let names = list.trim_start_matches('^').split(',').map(str::trim);
    match (list.starts_with('^'), names.clone().any(|name| name == component)) {
        (true, true) => {
            let others: Vec<_> = names.filter(|name| *name != component).collect();
            Some(if others.is_empty() { String::new() } else { format!("^{}", others.join(",")) })
        }
        (false, false) if !list.is_empty() => Some(format!("{list},{component}")),
        _ => None,
    }
}

/// The default value of rsamsh's parameter `name`, which is given without its prefix.
pub fn default_of(name: &str) -> &'static str {
    Parameter::named(name).expect("the doctor asked for a parameter that rsamsh lacks").default
}

/// Reports bad parameters, and returns the settings that ranks would have, with defaults in place of bad values.
pub fn examine(openmpi: &OpenMpi, report: &mut Report) -> Settings {
    let list = openmpi.parameter("btl").unwrap_or_default();
    // A list of PMLs that names rsamsh and leaves ob1 out needs no BTL, unless rsamsh is excluded by name.
    let pmls = openmpi.parameter("pml").unwrap_or_default();
    let has = |name| pmls.split(',').any(|pml| pml == name);
    let needs_no_btl = has("rsamsh") && (has("ucx") || has("cm")) && !has("ob1");
    let mended = admitting(list, "rsamsh").filter(|_| !needs_no_btl || list.starts_with('^'));
    if let Some(mended) = &mended {
        let message = format!(
            "btl is set to {list} by {}, which leaves rsamsh out",
            openmpi.source_of("btl")
        );
        report.problem(Topic::Parameters, message, openmpi.setting("btl", mended));
    }

    let (mut settings, mut changes, mut is_sound) =
        (Settings::default(), Vec::new(), mended.is_none());
    for parameter in PARAMETERS {
        let name = format!("{PREFIX}{}", parameter.name);
        let Some(value) = openmpi.parameter(&name).filter(|value| *value != parameter.default)
        else {
            continue;
        };
        match parameter.set(&mut settings, value) {
            Ok(()) => changes.push(format!("{name}={value}")),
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

/// Warns of `btl_rsamsh_` parameters that do not exist, since Open MPI silently ignores a misspelt name.
fn report_unknown_names(openmpi: &OpenMpi, report: &mut Report) {
    let variables = env::vars_os().filter_map(|(variable, _)| {
        let name = variable.to_str()?.strip_prefix("OMPI_MCA_")?;
        Some((name.to_owned(), format!("unset {}", quoted(&variable))))
    });
    let given =
        openmpi.given.iter().map(|[name, _]| (name.clone(), openmpi.asking_again(name, None)));
    for (name, fix) in variables.chain(given) {
        if name.strip_prefix(PREFIX).is_some_and(|own| Parameter::named(own).is_none()) {
            report.warning(
                Topic::Parameters,
                format!("There is no parameter {name}, so it has no effect. ompi_info --param btl rsamsh --level 9 lists the names"),
                fix,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_changed_only_if_it_leaves_the_component_out() {
        for list in ["", "^tcp,rsamsh2", "self,rsamsh"] {
            assert_eq!(admitting(list, "rsamsh"), None);
        }
        for (list, mended) in
            [("^rsamsh", ""), ("^tcp,rsamsh,ofi", "^tcp,ofi"), ("sm,self", "sm,self,rsamsh")]
        {
            assert_eq!(admitting(list, "rsamsh").as_deref(), Some(mended));
        }
    }
}
