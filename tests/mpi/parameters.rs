//! The table in `config`, as users see it.

use std::fmt::Write;
use std::process::Command;
use std::{env, fs};

use config::PARAMETERS;

use crate::job::{plugin, search_path, stdout_of, tool};

#[test]
fn ompi_info_explains_every_parameter() {
    let mut ompi_info = Command::new(tool("ompi_info"));
    ompi_info.env("OMPI_MCA_mca_base_component_path", search_path(plugin().parent().unwrap()));
    let listing = stdout_of(ompi_info.args("--param btl rsamsh --level 9 --parsable".split(' ')));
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

#[test]
fn the_reference_page_is_current() {
    const HEAD: &str = "| Parameter | Default | Values | Meaning |\n|---|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/parameters.md");
    let page = fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(HEAD).unwrap();
    let mut current = format!("{before}{HEAD}");
    for parameter in PARAMETERS {
        let (name, default, allowed) = (parameter.name, parameter.default, (parameter.allowed)());
        writeln!(current, "| `{name}` | `{default}` | {allowed} | {} |", parameter.help).unwrap();
    }
    current.extend(rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')));
    if env::var_os("RSAMSH_REWRITE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(page == current, "run this test with RSAMSH_REWRITE_DOCS=1");
}
