//! Checks that `ompi_info` and `docs/parameters.md` agree with the tables in the `config` crate.

use std::process::Command;
use std::{env, fs};

use config::{Counter, PARAMETERS};

use crate::built::{ROOT, plugin, search_path, stdout_of, tool};

/// The output of `ompi_info --parsable` for rsamsh's parameters.
pub fn listing() -> String {
    let mut ompi_info = Command::new(tool("ompi_info"));
    ompi_info.env("OMPI_MCA_mca_base_component_path", search_path(plugin().parent().unwrap()));
    stdout_of(ompi_info.args("--param btl rsamsh --level 9 --parsable".split(' ')))
}

#[test]
fn ompi_info_explains_every_parameter() {
    let listing = listing();
    for parameter in PARAMETERS {
        let has = |field: &str, text: &str| {
            let start = format!("mca:btl:rsamsh:param:btl_rsamsh_{}:{field}:", parameter.name);
            listing.lines().any(|line| line.starts_with(&start) && line.contains(text))
        };
        assert!(
            has("value", parameter.default) && has("help", parameter.help),
            "{}",
            parameter.name
        );
    }
}

/// Returns `page` with `rows` in place of the rows of the Markdown table that starts with `head`.
fn with_rows(page: &str, head: &str, rows: impl Iterator<Item = String>) -> String {
    let (before, rest) = page.split_once(head).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|'));
    [before, head, &rows.collect::<String>(), &after.collect::<String>()].concat()
}

#[test]
fn the_reference_page_is_current() {
    let path = format!("{ROOT}/docs/parameters.md");
    let page = fs::read_to_string(&path).unwrap();
    let rows = PARAMETERS.iter().map(|parameter| {
        let (name, default, allowed) = (parameter.name, parameter.default, (parameter.allowed)());
        format!("| `{name}` | `{default}` | {allowed} | {} |\n", parameter.help)
    });
    let mut current =
        with_rows(&page, "| Parameter | Default | Values | Meaning |\n|---|---|---|---|\n", rows);
    for (title, table) in
        [("Counter", Counter::OF_BTL), ("Counter of the emulation", Counter::OF_EMULATION)]
    {
        let rows =
            table.iter().map(|counter| format!("| `{}` | {} |\n", counter.name(), counter.help()));
        current = with_rows(&current, &format!("| {title} | Counts |\n|---|---|\n"), rows);
    }
    if env::var_os("RSAMSH_REWRITE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(page == current, "run this test with RSAMSH_REWRITE_DOCS=1");
}
