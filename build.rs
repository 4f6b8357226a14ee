//! Gives the `rsamsh` command, as compile-time variables, the install layout and the Open MPI that CMake builds for.

use std::{env, fs};

const LAYOUT: &str = "scripts/lib/layout.sh";

fn main() {
    // A line such as `builds_dir="rsamsh"` becomes the variable `RSAMSH_BUILDS_DIR`.
    println!("cargo::rerun-if-changed={LAYOUT}");
    let layout = fs::read_to_string(LAYOUT).expect("cannot read scripts/lib/layout.sh");
    let settings = layout.lines().filter(|line| !line.starts_with('#'));
    for (name, value) in settings.filter_map(|line| line.split_once('=')) {
        println!("cargo::rustc-env=RSAMSH_{}={}", name.to_uppercase(), value.trim_matches('"'));
    }

    let [version, prefix] = ["OPENMPI_VERSION", "OPENMPI_PREFIX"].map(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var(name).unwrap_or_default()
    });
    let openmpi = if version.is_empty() {
        "built without a plugin".to_owned()
    } else {
        format!("for Open MPI {version} in {prefix}")
    };
    println!(
        "cargo::rustc-env=RSAMSH_OPENMPI_PREFIX={}",
        if prefix.is_empty() { "/usr" } else { &prefix }
    );
    println!("cargo::rustc-env=RSAMSH_VERSION={} ({openmpi})", env!("CARGO_PKG_VERSION"));
}
